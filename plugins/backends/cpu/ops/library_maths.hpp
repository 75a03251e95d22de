// Maths functions that are calls: of SLEEF, or of the C library where SLEEF's range is too short.
#pragma once

#include <string_view>
#include <vector>

#include "ops/expr.hpp"

namespace fusewright::cpu {

// The primitive `op` on float32 or float64 lanes, or nothing if no library has it.
std::optional<Expr> library_maths(std::string_view op, const std::vector<Expr>& operands);

}  // namespace fusewright::cpu
