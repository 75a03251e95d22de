// The primitives whose result has their operands' type. Each gives nothing for an `op` that its
// types do not have.
#pragma once

#include <vector>

#include "ops/ops.hpp"
#include "ops/reg.hpp"

namespace fusewright::cpu {

// On float32 or float64 lanes.
std::optional<Reg> float_arithmetic(Op op, const std::vector<Reg>& operands);
// Bool is an unsigned integer of one bit.
std::optional<Reg> integer_arithmetic(Op op, bool is_signed, const std::vector<Reg>& operands);

}  // namespace fusewright::cpu
