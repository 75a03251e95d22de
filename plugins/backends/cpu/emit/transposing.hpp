// Transposes squares in registers. Each takes as many vectors as one has lanes.
#pragma once

#include "jit/builder.hpp"

namespace fusewright::cpu {

void transpose_lines(Builder& builder, std::vector<Val>& lines);
// Lane i is the sum of the floats in line i.
Val sum_each_line(Builder& builder, std::vector<Val> lines);

}  // namespace fusewright::cpu
