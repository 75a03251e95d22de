// How long a scheduled kernel should take, and what its schedule is called.
#pragma once

#include "lowering/transform/traffic.hpp"
#include "schedule/kernel.hpp"

namespace fusewright::cpu {

Cost estimate(const Kernel& kernel, const Hardware& hardware);

// A few words, such as "stitched rows".
std::string schedule_name(const Kernel& kernel);

}  // namespace fusewright::cpu
