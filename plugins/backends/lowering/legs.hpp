// Cuts a long loop body into legs. A processor overlaps only the iterations that fit in its window,
// so one long chain of maths leaves it waiting, and spills the constants of every function in it.
#pragma once

#include "lowering/kernel.hpp"

namespace fusewright::lowering {

// What the legs pass on stays in the L1 cache.
constexpr int64_t strip_elements = 256;

// Sets the legs of a vectorised stage, if it gains by them.
void cut_into_legs(Stage& stage);

}  // namespace fusewright::lowering
