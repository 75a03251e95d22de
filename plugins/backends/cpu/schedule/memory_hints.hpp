// Prefetches and non-temporal stores. They change no result.
#pragma once

#include "schedule/kernel.hpp"

namespace fusewright::cpu {

// `updating` has the positions of the outputs that may lie where an input does.
void add_memory_hints(Kernel& kernel, const Hardware& hardware, const std::vector<int>& updating);

}  // namespace fusewright::cpu
