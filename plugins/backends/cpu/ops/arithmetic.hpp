// The primitives whose result has their operands' type. Each gives nothing for an `op` that its
// types do not have.
#pragma once

#include <string_view>
#include <vector>

#include "ops/expr.hpp"

namespace fusewright::cpu {

// On float32 or float64 lanes.
std::optional<Expr> float_arithmetic(std::string_view op, const std::vector<Expr>& operands);
// Bool is an unsigned integer of one bit.
std::optional<Expr> integer_arithmetic(std::string_view op, bool is_signed,
                                       const std::vector<Expr>& operands);

}  // namespace fusewright::cpu
