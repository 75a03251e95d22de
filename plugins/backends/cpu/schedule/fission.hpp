// Cuts a long loop body into several loops, which take turns over strips of the data. A processor
// overlaps only the iterations that fit in its window, so one long chain of maths leaves it
// waiting, and spills the constants of every function in it.
//
// Tanh(Exp(x)) becomes a loop that keeps Exp(x) for 256 elements, and one that takes their Tanh.
#pragma once

#include "schedule/kernel.hpp"

namespace fusewright::cpu {

// Sets the fissioned loops of a vectorised stage, if it gains by them.
void fission_loop(ScheduledStage& stage);

}  // namespace fusewright::cpu
