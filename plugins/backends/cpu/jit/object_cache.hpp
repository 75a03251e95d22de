// The disk cache, as the CPU backend sees it.
#pragma once

#include "cache/disk_cache.hpp"
#include "jit/machine.hpp"

namespace fusewright::cpu {

// Entries are private to the machine, to LLVM's version and to the build of the binary that this
// code is linked into, so keys need not name those.
cache::DiskCache object_cache(const Machine& machine, const std::string& directory);

}  // namespace fusewright::cpu
