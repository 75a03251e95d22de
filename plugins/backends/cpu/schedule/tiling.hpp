// Shares the work among the cores: cuts parallel loops into tasks and chunks, and moves what never
// leaves a task into its thread's scratch memory.
//
// 64 stitched rows of 256 elements become 16 tasks of 4 rows. A buffer of [64, 256] between two of
// the stages shrinks to [4, 256], which stays in the L1 cache.
#pragma once

#include "lowering/build/rules.hpp"
#include "lowering/transform/grouping.hpp"
#include "schedule/kernel.hpp"

namespace fusewright::cpu {

// Stages are stitched if their rows keep the cores busy, or if one core does them all sooner.
StitchRule stitch_rule(const Hardware& hardware);

// Nothing unless the cores should share out the reduced axes, each into a copy of the result.
std::optional<SplitReduction> split_for_cores(const Extents& shape, const Ints& axes, DType running,
                                              const Hardware& hardware);

void tile_groups(Kernel& kernel, const Hardware& hardware);

}  // namespace fusewright::cpu
