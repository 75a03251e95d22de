// Conversions between element types.
#pragma once

#include <fusewright/types.hpp>

#include "ops/reg.hpp"

namespace fusewright::cpu {

// Rounds a float32 to a half type. Values of any other type stay as they are.
Reg round_to(DType dtype, Reg x);
Reg cast(DType from, DType to, Reg x);
Reg bit_cast(DType from, DType to, Reg x);

}  // namespace fusewright::cpu
