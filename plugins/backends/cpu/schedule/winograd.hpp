// 3x3 convolutions with fewer multiplications: tiles of the input and the weights are transformed,
// multiplied point by point across the channels, and transformed back.
#pragma once

#include "schedule/packing.hpp"

namespace fusewright::cpu {

// The side of an output tile, or 0 if a direct product would be as quick. It is `wanted`, if that
// is not 0 and the convolution is of the right kind.
int64_t winograd_tile(Node convolution, const Hardware& hardware, int64_t wanted);

// `x` is padded already. It and the result have their channels last.
Value winograd(Value x, Value weights, int64_t tile, Marks& marks, Packer& packer);

}  // namespace fusewright::cpu
