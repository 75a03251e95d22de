// Compiled objects on disk, shared by threads and processes. It is only ever a short cut: a
// damaged entry is a miss, and a failure to write is no error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "jit/machine.hpp"

namespace fusewright::cpu {

class ObjectCache {
public:
  static constexpr int64_t kDefaultBytes = int64_t{256} << 20;

  // An empty `directory` turns the cache off. Entries are private to the machine, to LLVM's version
  // and to the build of the binary that this code is linked into, so keys need not name those.
  ObjectCache(const Machine& machine, std::string directory, int64_t max_bytes = kDefaultBytes);

  bool enabled() const { return !directory_.empty(); }
  std::optional<std::string> find(std::string_view key) const;
  // Makes room by dropping the entries that were used longest ago.
  void store(std::string_view key, std::string_view object) const;

private:
  std::string name_for(std::string_view key) const;
  std::string folder_for(const std::string& name) const;

  std::string directory_;
  std::string scope_;
  int64_t max_bytes_;
};

}  // namespace fusewright::cpu
