// The loops of one stage: how many, in what order, and which runs in vectors.
#pragma once

#include "lowering/kernel.hpp"

namespace fusewright::lowering {

// Joins neighbouring loops wherever every index lets them count as one.
void coalesce(Stage& stage);

// Picks the vector loop and its width, orders the loops, and estimates the cycles. `group` is the
// stage's own, if its outer variables are set.
void vectorise(Stage& stage, const Group& group, const std::vector<Buffer>& buffers,
               const Hardware& hardware);

}  // namespace fusewright::lowering
