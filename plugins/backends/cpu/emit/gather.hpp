// Gathers from one row by loading a stretch of it and permuting that in registers, which is several
// times quicker than a load for each lane. A short row is loaded whole. Of a long one, the
// positions may be near enough to each other, as those of resizing and padding are.
#pragma once

#include <functional>

#include "emit/control.hpp"

namespace fusewright::cpu {

bool can_permute(const Machine& machine, Ty element, int lanes);

// The elements of `row` at the i64 `positions`, which are all below `length`. `picked` is how many
// the loop takes from one row, or 0 if only a run knows. `gather` gives the same the slow way.
Val permuted_gather(Builder& builder, Ty element, Val row, Val length, Val positions,
                    int64_t picked, const std::function<Val()>& gather);

}  // namespace fusewright::cpu
