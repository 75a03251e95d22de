// The primitives as branch-free LLVM IR, exactly as docs/primitives.md defines them, for every
// type but the complex ones. All operands of one call have the same lanes, a power of two.
//
// In registers bool is i1, and a half type is a float32 that is already rounded to it. In memory
// bool is i8, and a half type is i16.
#pragma once

#include <fusewright/types.hpp>
#include <vector>

#include "jit/builder.hpp"
#include "lowering/ir/op.hpp"

namespace fusewright::cpu {

using lowering::Op;

Ty register_type(Builder& builder, DType dtype, int lanes);
Ty memory_type(Builder& builder, DType dtype, int lanes);
Val from_memory(Builder& builder, DType dtype, Val stored);
Val to_memory(Builder& builder, DType dtype, Val value);

// Each takes any type, and converts the number to it as Cast would.
Val float_constant(Builder& builder, DType dtype, double number, int lanes);
Val int_constant(Builder& builder, DType dtype, int64_t number, int lanes);

// Any element-wise primitive but Complex, Real and Imag. For Select, `operand` is the type of the
// branches. Max, Min, Div and Pow are cheaper when an operand is a constant of the module, and
// Max is quickest with a running value first.
Val elementwise(Builder& builder, Op op, DType operand, DType result,
                const std::vector<Val>& operands);

// Exp of float32 lanes that are known to be at most 0, or NaN, such as x - max(x). It gives the
// same bits as Exp in 12 instructions rather than 17.
Val exp_of_nonpositive(Builder& builder, Val x);

// Erf of float32 lanes in two halves, with the same bits.
Val begin_erf(Builder& builder, Val x);
Val finish_erf(Builder& builder, Val x, Val begun);

// These two round their result to `dtype`, so pass float32 for the accumulator of a half type.
// a * b + c, fused if the machine can.
Val multiply_add(Builder& builder, DType dtype, Val a, Val b, Val c);
// Combines the lanes by Add, Mul, Max or Min, always the low half with the high half.
Val reduce_lanes(Builder& builder, Op op, DType dtype, Val vector);

// Random at the flat positions `position`, of i64 lanes. `step` is an i64 scalar or has those
// lanes.
Val random_uniform(Builder& builder, DType dtype, int64_t seed, Val step, Val position);

}  // namespace fusewright::cpu
