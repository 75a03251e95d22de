// A device that runs the generated kernels on the host, to check them. It tells no time.
#pragma once

#include "cache/disk_cache.hpp"
#include "runtime/device.hpp"

namespace fusewright::cuda {

// `compiler` is the name or the path of a C++ compiler that takes GCC's options.
std::shared_ptr<Device> new_emulator(std::string compiler, cache::DiskCache cache,
                                     bool counts_accesses);

}  // namespace fusewright::cuda
