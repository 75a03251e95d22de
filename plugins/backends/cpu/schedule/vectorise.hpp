// Chooses the loop of a stage that runs in vectors. Each loop is scored by the instructions that an
// element would cost, where a load that is not contiguous costs one for each lane.
//
// For x[768*i + j] + b[j], that is j. For a sum over i it is j too, with a sum in each lane.
#pragma once

#include "schedule/kernel.hpp"

namespace fusewright::cpu {

// Picks the vector loop and its width, orders the loops, and estimates the cycles. `group` is the
// stage's own, if its outer variables are set.
void vectorise(ScheduledStage& stage, const TaskLoop& group, const std::vector<Buffer>& buffers,
               const Hardware& hardware);

// Sets `wide_sums`, once the loops are in their last order. It may record a guard.
void widen_long_sums(ScheduledStage& stage, const TaskLoop& group);

}  // namespace fusewright::cpu
