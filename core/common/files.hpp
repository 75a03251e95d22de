// Reading files with clear errors, and writing them whole or not at all.
#pragma once

#include <map>

#include "common/spelling.hpp"

namespace fusewright::core {

bool is_file(const std::string& path);
bool is_folder(const std::string& path);
// `path` as seen from `folder`: absolute, and with links resolved as far as it exists.
std::string resolve_path(const std::string& path, const std::string& folder = ".");
std::string folder_of(const std::string& path);
std::string file_name_of(const std::string& path);
// In lower case, with its dot.
std::string extension_of(const std::string& path);
// The paths of the files with that extension, sorted. None if the folder cannot be read.
Names files_in(const std::string& folder, std::string_view extension, bool recursive = false);

// Changes whenever the file does. Empty if there is none.
std::string stamp_of(const std::string& path);

// Fails unless the path is a regular file that can be read. `role` names it in the message.
void require_file(const std::string& path, std::string_view role);
std::string read_file(const std::string& path, std::string_view role, size_t limit = -1);

// Files of one folder, which appear at commit(). Without it, nothing is left behind.
class StagedFiles {
public:
  explicit StagedFiles(const std::string& folder);
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  ~StagedFiles();

  // `name` must be a plain file name.
  void append(const std::string& name, std::string_view bytes);
  // Waits until the file that was last appended to is on the disk.
  void sync();
  void commit();

private:
  void make_folders();
  void open_file(const std::string& name);
  void close_file();
  [[noreturn]] void fail_writing(const std::string& name) const;

  std::string folder_;
  Names made_folders_;                         // Outermost first.
  std::map<std::string, std::string> staged_;  // From name to temporary path.
  std::string open_name_;
  int descriptor_ = -1;
};

// Replaces one file, whole or not at all. A device or a pipe is written directly.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace fusewright::core
