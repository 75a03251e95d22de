// Maths functions of float32 lanes, with no branch, call or table. docs/maths.md has their errors.
#pragma once

#include "ops/reg.hpp"

namespace fusewright::cpu::float32 {

Reg exp(Reg x);
Reg exp_of_nonpositive(Reg x);
Reg expm1(Reg x);
Reg log(Reg x);
Reg log1p(Reg x);
Reg sigmoid(Reg x);
Reg tanh(Reg x);
Reg erf(Reg x);
Reg begin_erf(Reg x);
Reg finish_erf(Reg x, Reg begun);

}  // namespace fusewright::cpu::float32
