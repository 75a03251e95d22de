// Each loop of tasks is a function to compile and a job to hand out, which costs more than a tiny
// one's work. A Concat of many small pieces has one for each piece.
#pragma once

#include "schedule/kernel.hpp"

namespace fusewright::cpu {

// Joins neighbours of one phase that are each a single short task, and only store.
void join_small_loops(Kernel& kernel);

}  // namespace fusewright::cpu
