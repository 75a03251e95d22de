// Maths functions of float32 lanes, with no branch, call or table. docs/maths.md has their errors.
#pragma once

#include "ops/expr.hpp"

namespace fusewright::cpu::float32 {

Expr exp(Expr x);
Expr exp_of_nonpositive(Expr x);
Expr expm1(Expr x);
Expr log(Expr x);
Expr log1p(Expr x);
Expr sigmoid(Expr x);
Expr tanh(Expr x);
Expr erf(Expr x);
Expr begin_erf(Expr x);
Expr finish_erf(Expr x, Expr begun);

}  // namespace fusewright::cpu::float32
