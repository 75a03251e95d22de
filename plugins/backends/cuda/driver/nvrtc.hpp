// Compiles functions to machine code with NVRTC, which needs no device.
#pragma once

#include "cache/disk_cache.hpp"
#include "driver/toolkit.hpp"
#include "print/kernel.hpp"

namespace fusewright::cuda {

struct Compiler {
  cache::DiskCache cache;
  bool fast_math = false;
  // If it is not empty, each function's source, PTX and use of resources are written there.
  std::string dump_folder;

  // A cubin for each function. For a driver's device that is newer than NVRTC it is PTX, which that
  // driver compiles when it loads it.
  Binary compile(const std::vector<Function>& functions, int architecture,
                 DriverVersion driver = {}) const;
};

}  // namespace fusewright::cuda
