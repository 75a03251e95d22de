// ONNX Runtime's own operators, which its optimisers, quantisers and model builder write.
#pragma once

#include "ops/table.hpp"

namespace fusewright::onnx {

Family fused_layer_family();
Family fused_product_family();
Family fused_attention_family();
Family quantized_layer_family();
Family quantized_weight_family();
Family other_layer_family();

// An input of that shape, with the half types widened to float32.
Value float_of_shape(Call& call, size_t index, const Extents& shape);
// Adds the input, a vector along the last axis, if it is given.
Value plus_bias(Call& call, Value x, size_t index);
// Runs `step` on [N, C, ...], for an x that may be [N, ..., C].
template <class Step>
Value with_channels_first(Value x, bool channels_last, const Step& step) {
  expect_rank(x, 2);
  return channels_last ? move_axis(step(move_axis(x, -1, 1)), 1, -1) : step(x);
}

}  // namespace fusewright::onnx
