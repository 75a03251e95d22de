#include "common/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <filesystem>
#include <fusewright/types.hpp>
#include <memory>
#include <ranges>

namespace fusewright::core {
namespace {

namespace fs = std::filesystem;

fs::file_status status_of(const std::string& path) {
  std::error_code ignored;
  return fs::status(path, ignored);
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return false;
    bytes.remove_prefix(static_cast<size_t>(written));
  }
  return true;
}

}  // namespace

bool is_file(const std::string& path) { return fs::is_regular_file(status_of(path)); }
bool is_folder(const std::string& path) { return fs::is_directory(status_of(path)); }

std::string resolve_path(const std::string& path, const std::string& folder) {
  std::error_code error;
  const fs::path joined = fs::absolute(fs::path(folder) / path, error);
  if (error) return path;
  const fs::path resolved = fs::weakly_canonical(joined, error);
  return error ? joined : resolved;
}

std::string folder_of(const std::string& path) {
  const fs::path folder = fs::path(path).parent_path();
  return folder.empty() ? "." : folder.string();
}

std::string file_name_of(const std::string& path) { return fs::path(path).filename(); }

std::string extension_of(const std::string& path) {
  std::string extension = fs::path(path).extension();
  for (char& c : extension) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return extension;
}

Names files_in(const std::string& folder, std::string_view extension, bool recursive) {
  Names paths;
  std::error_code error;
  for (fs::recursive_directory_iterator at(folder, error), end; !error && at != end;
       at.increment(error)) {
    if (!recursive) at.disable_recursion_pending();
    if (at->path().extension() == extension && is_file(at->path())) paths.push_back(at->path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::string stamp_of(const std::string& path) {
  struct stat file{};
  if (::stat(path.c_str(), &file) != 0) return "";
  return text(file.st_ino, ' ', file.st_size, ' ', file.st_mtim.tv_sec, ' ', file.st_mtim.tv_nsec,
              ' ', file.st_ctim.tv_sec, ' ', file.st_ctim.tv_nsec);
}

void require_file(const std::string& path, std::string_view role) {
  if (::access(path.c_str(), R_OK) != 0)
    fail("cannot read the ", role, " '", path, "': ", std::strerror(errno));
  if (is_folder(path)) fail("the ", role, " '", path, "' is a folder, not a file");
  if (!is_file(path)) fail("the ", role, " '", path, "' is not a regular file");
}

std::string read_file(const std::string& path, std::string_view role, size_t limit) {
  require_file(path, role);
  std::error_code error;
  const size_t size = fs::file_size(path, error);
  if (!error && size > limit)
    fail("the ", role, " '", path, "' has ", size, " bytes, over the limit of ", limit);
  std::string bytes(error ? 0 : size, '\0');
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (error || !file || std::fread(bytes.data(), 1, size, file.get()) != size)
    fail("cannot read the ", role, " '", path, "': ", std::strerror(errno));
  return bytes;
}

StagedFiles::StagedFiles(const std::string& folder) : folder_(resolve_path(folder)) {}

StagedFiles::~StagedFiles() {
  if (descriptor_ >= 0) ::close(descriptor_);
  for (const auto& [name, temporary] : staged_) ::unlink(temporary.c_str());
  for (const std::string& folder : std::views::reverse(made_folders_)) ::rmdir(folder.c_str());
}

void StagedFiles::append(const std::string& name, std::string_view bytes) {
  if (descriptor_ < 0 || name != open_name_) open_file(name);
  if (!write_all(descriptor_, bytes)) fail_writing(name);
}

void StagedFiles::sync() {
  if (::fdatasync(descriptor_) != 0) fail_writing(open_name_);
}

void StagedFiles::commit() {
  close_file();
  make_folders();
  // Renaming replaces a link rather than following it, so nothing lands outside the folder.
  for (const auto& [name, temporary] : staged_) {
    if (std::rename(temporary.c_str(), (folder_ + '/' + name).c_str()) != 0) fail_writing(name);
  }
  staged_.clear();
  made_folders_.clear();
}

void StagedFiles::make_folders() {
  fs::path folder;
  for (const fs::path& part : fs::path(folder_)) {
    folder /= part;
    if (is_folder(folder)) continue;
    std::error_code error;
    if (fs::create_directory(folder, error)) made_folders_.push_back(folder);
    if (error) fail("cannot make the folder '", folder.string(), "': ", error.message());
  }
}

void StagedFiles::open_file(const std::string& name) {
  close_file();
  open_name_ = name;
  if (const auto known = staged_.find(name); known != staged_.end()) {
    descriptor_ = ::open(known->second.c_str(), O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor_ < 0) fail_writing(name);
    return;
  }
  if (name.empty() || name == "." || name == ".." || name.find('/') != std::string::npos)
    fail("'", name, "' is not a plain file name");
  if (staged_.empty()) make_folders();

  // Whatever would make the renaming fail must be found before any file appears.
  std::error_code error;
  const fs::file_status target = fs::symlink_status(folder_ + '/' + name, error);
  if (error && error != std::errc::no_such_file_or_directory) fail_writing(name);
  if (fs::exists(target) && !fs::is_regular_file(target) && !fs::is_symlink(target))
    fail("cannot write '", folder_, '/', name, "': it exists and is not a regular file");

  static std::atomic<uint64_t> serial = 0;
  std::string temporary;
  do {
    temporary = text(folder_, "/.fusewright-", ::getpid(), '-', serial++, ".tmp");
    descriptor_ = ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail_writing(name);
  staged_[name] = temporary;
}

void StagedFiles::close_file() {
  if (descriptor_ >= 0 && ::close(std::exchange(descriptor_, -1)) != 0) fail_writing(open_name_);
}

void StagedFiles::fail_writing(const std::string& name) const {
  fail("cannot write '", folder_, '/', name, "': ", std::strerror(errno));
}

void write_file(const std::string& path, std::string_view bytes) {
  if (fs::is_other(status_of(path))) {
    const int descriptor = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
    const bool written = descriptor >= 0 && write_all(descriptor, bytes);
    const int cause = errno;
    if (descriptor >= 0) ::close(descriptor);
    if (!written) fail("cannot write '", path, "': ", std::strerror(cause));
    return;
  }
  const std::string target = resolve_path(path);
  StagedFiles files(folder_of(target));
  files.append(file_name_of(target), bytes);
  files.commit();
}

}  // namespace fusewright::core
