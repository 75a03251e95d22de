// Adds to each 32-bit lane of `sums` the products of the narrow numbers in that lane of `a` and
// `b`. All operands are vectors of the machine's width, and `a` and `b` have lanes of i32. Only the
// operations that Machine::dots names may be asked for.
#pragma once

#include "jit/builder.hpp"

namespace fusewright::cpu {

// `a` has unsigned bytes, and `b` signed ones.
Val dot_of_bytes(Builder& builder, Val sums, Val a, Val b);
// With vpmaddubsw: each half of a lane sums the products of its own two bytes, in 16 bits.
Val half_dot_of_bytes(Builder& builder, Val sums, Val a, Val b);
// Both have signed 16-bit integers.
Val dot_of_shorts(Builder& builder, Val sums, Val a, Val b);
// The sums are float32. Subnormals count as zero.
Val dot_of_bfloats(Builder& builder, Val sums, Val a, Val b);

}  // namespace fusewright::cpu
