// The steps that quantised operators share. A zero point may always be null.
#pragma once

#include "narrow.hpp"
#include "ops/table.hpp"

namespace fusewright::onnx {

struct Quantized {
  Value codes;
  Value scale;
  Value zero;
};

// The integers less their zero point, as int32.
Value centred(Value x, Value zero);
Value dequantized(Value x, Value scale, Value zero);
// Rounds a value that is already divided by its scale, moves it, and saturates.
Value quantized(Value ratio, Value zero, DType to);
Quantized dynamically_quantized(Value x);
// A matrix product whose sums are integers, and are scaled afterwards.
Value scaled_integer_product(const Quantized& a, const Quantized& b);
// Repeats each element along `axis` for its block, as far as `extent`.
Value over_blocks(Value parameter, int64_t axis, int64_t block, Extent extent);

// A scale or zero point, which is float32 if it was of a half type. Null if it is left out.
Value one_number(Call& call, size_t input);
// Likewise, for all of a product's right operand or for each of its columns.
Value by_column(Call& call, size_t input, Value matrix);

// The narrow type that the reader marked the node with; else null.
const NarrowType* narrow_type_of(Call& call);
// The tensor of that type whose packed bytes are the node's first input.
Value stored_narrow_tensor(Call& call);

Results quantize_linear(Call& call);
Results dequantize_linear(Call& call);

}  // namespace fusewright::onnx
