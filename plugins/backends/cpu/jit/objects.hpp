// The machine code of kernels, from the disk's cache or from LLVM. Most of a product's code is its
// register tiles, which are subroutines and are compiled once for all kernels. It is thread-safe.
#pragma once

#include <mutex>
#include <unordered_map>

#include "cache/disk_cache.hpp"
#include "jit/builder.hpp"
#include "jit/jit.hpp"

namespace fusewright::cpu {

class Objects {
public:
  Objects(const Jit& jit, const cache::DiskCache& cache) : jit_(jit), cache_(cache) {}

  // With a copy of each subroutine, so that it stands alone. `key` determines what `emit` emits.
  Image image(const std::string& key, const Builder::Emitter& emit);
  std::string assembly(const Builder::Emitter& emit) const;

private:
  struct Subroutine {
    std::mutex compiling;
    std::string object;
  };

  std::string object_of(const std::string& symbol, const Builder::Emitter& emit);

  const Jit& jit_;
  const cache::DiskCache& cache_;
  std::mutex mutex_;
  std::unordered_map<std::string, Subroutine> subroutines_;
};

}  // namespace fusewright::cpu
