// Maths functions that are calls: of SLEEF, or of the C library where SLEEF's range is too short.
#pragma once

#include <vector>

#include "ops/ops.hpp"
#include "ops/reg.hpp"

namespace fusewright::cpu {

// The primitive `op` on float32 or float64 lanes, or nothing if no library has it.
std::optional<Reg> library_maths(Op op, const std::vector<Reg>& operands);

}  // namespace fusewright::cpu
