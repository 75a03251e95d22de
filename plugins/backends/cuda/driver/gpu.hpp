// A real device, through the driver API.
#pragma once

#include "driver/nvrtc.hpp"
#include "runtime/device.hpp"

namespace fusewright::cuda {

// Fails, with the reason, if there is no driver or no such device, or if it is too old.
// With `replays`, a run is one launch of a CUDA graph.
std::shared_ptr<Device> open_gpu(int ordinal, Compiler compiler, bool replays);

}  // namespace fusewright::cuda
