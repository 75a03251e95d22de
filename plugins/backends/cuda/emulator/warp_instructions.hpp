// The instructions that a whole warp carries out together, as NVIDIA's PTX manual defines them.
#pragma once

#include <span>

#include "emulator/hooks.hpp"

namespace fusewright::cuda {

// One call for each lane, all of one kind.
void carry_out(std::span<WarpCall* const, 32> lanes);

}  // namespace fusewright::cuda
