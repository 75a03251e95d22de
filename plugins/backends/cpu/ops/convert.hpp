// Conversions between element types.
#pragma once

#include <fusewright/types.hpp>

#include "ops/expr.hpp"

namespace fusewright::cpu {

// Rounds a float32 to a half type. Values of any other type stay as they are.
Expr round_to(DType dtype, Expr x);
Expr cast(DType from, DType to, Expr x);
Expr bit_cast(DType from, DType to, Expr x);

}  // namespace fusewright::cpu
