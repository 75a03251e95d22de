// Finds definitions by name, and loads their libraries when first needed.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "loader/library.hpp"

namespace fusewright::core {

// The libraries that a pipeline lists. Their passes and backends win, for that pipeline alone.
using Libraries = std::vector<const Library*>;

// Keeps a host alive.
using HostRef = std::shared_ptr<fw_host>;
HostRef share(fw_host* host);

}  // namespace fusewright::core

struct fw_host {
public:
  using Definition = fusewright::core::Definition;
  using Kind = fusewright::core::Kind;
  using Libraries = fusewright::core::Libraries;
  using Library = fusewright::core::Library;
  using Names = fusewright::core::Names;

  fw_host();

  void add_path(const std::string& path);
  void add_plugin(const std::string& name, const std::function<fw_error*(fw_registry*)>& entry);
  // Loads a library without offering its names.
  const Library& load(const std::string& path);
  // Lets its operators and formats win. Graphs look those up in the host, not in a pipeline.
  void prefer_operators_and_formats(const Library& library);

  // Null if no library has the name.
  const Definition* try_find(Kind kind, std::string_view name, const Libraries& listed = {});
  // Fails with a suggestion, and says where it looked.
  const Definition& find(Kind kind, std::string_view name, const Libraries& listed = {});
  // The format that claims the file's extension.
  const Definition& format_for(Kind extension_kind, const std::string& path);
  // Loads every library. `problems` receives a message for each that fails, and each clash.
  Libraries load_all(Names& problems);

  // For the cache's key: the build of each library, and the names that win over theirs. None if a
  // library has been replaced under this process.
  std::optional<std::string> identity();
  // Whether it has given anyone an operator that is not declared cacheable.
  bool has_served_uncacheable_operator() const { return has_served_uncacheable_operator_; }

  std::atomic<size_t> references = 1;

private:
  const Definition* look_up(Kind kind, std::string_view name, const Libraries& listed);
  Library& library_at(const std::string& path);
  void index_new_paths();
  void index_library(const std::string& path);
  void prefer(const std::string& key, const Library& library);
  std::string where_it_looked(const std::string& key) const;

  std::recursive_mutex mutex_;
  Names paths_;
  size_t indexed_paths_ = 0;
  std::map<std::string, Library> libraries_;
  std::deque<Library> in_process_;
  std::vector<Library*> offered_;
  std::map<std::string, std::vector<Library*>> index_;
  std::map<std::string, const Library*> preferred_;
  std::atomic<bool> has_served_uncacheable_operator_ = false;
  Names unusable_;  // Why each library without a manifest could not be asked for its names.
};
