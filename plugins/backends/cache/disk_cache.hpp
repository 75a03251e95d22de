// Compiled code on disk, shared by backends, threads and processes. It is only ever a short cut: a
// damaged entry is a miss, and a failure to write is no error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fusewright::cache {

class DiskCache {
public:
  static constexpr int64_t default_bytes = int64_t{256} << 20;

  // An empty `directory` turns the cache off. `scope` names whatever the code depends on besides
  // its key, such as the compiler and the machine.
  DiskCache(std::string directory, std::string scope, int64_t max_bytes = default_bytes);

  std::optional<std::string> find(std::string_view key) const;
  // Makes room by dropping the entries that were used longest ago.
  void store(std::string_view key, std::string_view code) const;

private:
  std::string heading_for(std::string_view key) const;
  std::string path_for(std::string_view heading) const;

  std::string directory_;
  std::string scope_;
  int64_t folder_bytes_;
};

}  // namespace fusewright::cache
