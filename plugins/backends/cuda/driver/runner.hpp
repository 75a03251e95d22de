// Enqueues the steps of a plan on a real device.
#pragma once

#include "driver/api.hpp"
#include "runtime/device.hpp"

namespace fusewright::cuda {

struct LoadedFunction {
  std::shared_ptr<CUmod_st> module;
  CUfunction handle = nullptr;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  // The most that a cooperative launch may have.
  int64_t resident_blocks = 0;
};

// The functions outlive it.
std::unique_ptr<Runner> new_gpu_runner(SharedConnection connection,
                                       const std::vector<LoadedFunction>& functions, bool replays);

}  // namespace fusewright::cuda
