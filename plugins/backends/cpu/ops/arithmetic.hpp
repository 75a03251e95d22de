// The primitives whose result has their operands' type. Each gives nothing for an `op` that its
// types do not have.
#pragma once

#include <vector>

#include "ops/expr.hpp"
#include "ops/ops.hpp"

namespace fusewright::cpu {

// On float32 or float64 lanes.
std::optional<Expr> float_arithmetic(Op op, const std::vector<Expr>& operands);
// Bool is an unsigned integer of one bit.
std::optional<Expr> integer_arithmetic(Op op, bool is_signed, const std::vector<Expr>& operands);

}  // namespace fusewright::cpu
