// 3x3 convolutions with fewer multiplications: tiles of the input and the weights are transformed,
// multiplied point by point across the channels, and transformed back.
#pragma once

#include "lowering/kernel.hpp"

namespace fusewright::lowering {

// On a MatMul: its right operand is Packing::mixes applied to the taps that start at each element.
constexpr const char* mixes_label = "mixes";
// On a Concat: the pieces have one shape and share their work, so one loop nest makes them all.
constexpr const char* together_label = "together";

// The side of an output tile, or 0 if a direct product would be as quick.
int64_t winograd_tile(Node convolution, const Hardware& hardware);

// `x` is padded already. It and the result have their channels last.
Value winograd(Value x, Value weights, int64_t tile);

}  // namespace fusewright::lowering
