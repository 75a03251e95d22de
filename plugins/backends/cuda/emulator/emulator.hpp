// A device that runs the generated kernels on the host, to check them. It tells no time.
#pragma once

#include "runtime/device.hpp"
#include "runtime/system.hpp"

namespace fusewright::cuda {

// `compiler` is the name or the path of a C++ compiler that takes GCC's options.
std::shared_ptr<Device> new_emulator(std::string compiler, CodeCache cache);

}  // namespace fusewright::cuda
