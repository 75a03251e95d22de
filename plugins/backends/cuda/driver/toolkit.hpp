// Finds the toolkit's libraries that the driver can work with. A driver runs the code of every
// toolkit up to its own major version, and of none that is newer.
#pragma once

#include <optional>

#include "runtime/system.hpp"

namespace fusewright::cuda {

// As cuDriverGetVersion gives it: 12040 for CUDA 12.4. None where code is only compiled.
using DriverVersion = std::optional<int>;

// Opens the newest that will do of a library such as "libnvrtc.so". `what` is for messages.
Library open_toolkit_library(const std::string& what, const std::string& file,
                             DriverVersion driver);

}  // namespace fusewright::cuda
