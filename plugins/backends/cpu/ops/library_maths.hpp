// Maths functions that are calls: of SLEEF, or of the C library where SLEEF's range is too short.
#pragma once

#include <vector>

#include "ops/expr.hpp"
#include "ops/ops.hpp"

namespace fusewright::cpu {

// The primitive `op` on float32 or float64 lanes, or nothing if no library has it.
std::optional<Expr> library_maths(Op op, const std::vector<Expr>& operands);

}  // namespace fusewright::cpu
