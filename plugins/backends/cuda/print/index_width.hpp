// Whether the indices of a launch fit in 32 bits.
#pragma once

#include "schedule/plan.hpp"

namespace fusewright::cuda {

// A yes is guarded where it rests on symbolic extents. A no is right at every size.
bool has_small_indices(const Plan& plan, const Launch& launch);

}  // namespace fusewright::cuda
