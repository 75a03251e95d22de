#include "ops/sliding.hpp"

namespace fusewright::onnx {
namespace {

Results convolution(Call& call) {
  return add_channel_bias(convolve(call, call.input(0), call.input(1)), call.optional_input(2));
}

Results integer_convolution(Call& call) {
  Values operands{cast(call.input(0), DType::Int32), cast(call.input(1), DType::Int32)};
  for (size_t i = 0; i < operands.size(); ++i) {
    expect_rank(operands[i], 3);
    const Value zero = call.optional_input(2 + i);
    if (!zero) continue;
    if (!has_one_element(zero))
      expect_count(zero.elements(), operands[1].extent(0).pin() * i, "zero_point");
    operands[i] = operands[i] - along(cast(zero, DType::Int32), 0, operands[i].rank());
  }
  return convolve(call, operands[0], operands[1]);
}

// [C, M / groups, kernel...] becomes [M, C / groups, kernel...], with the kernel reversed.
Value transposed_weights(Value weights, int64_t groups) {
  const Shape shape = weights.shape();
  if (groups < 1 || shape[0] % groups != 0)
    fail(shape[0], " channels do not split into ", groups, " groups");
  const auto kernel = std::span(shape).subspan(2);
  const Value grouped =
      reshape(weights, joined(Shape{groups, shape[0] / groups, shape[1]}, kernel));
  const Shape swapped = joined(Shape{checked_mul(groups, shape[1]), shape[0] / groups}, kernel);
  Ints starts(shape.size(), 0);
  Ints steps(shape.size(), 1);
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    starts[axis] = shape[axis] - 1;
    steps[axis] = -1;
  }
  return slice(reshape(move_axis(grouped, 1, 2), swapped), starts, steps, swapped);
}

Results transposed_convolution(Call& call) {
  const Value x = call.input(0);
  Sliding sliding = sliding_of_weights(call, x, call.input(1));
  const Ints extra = window_setting(call, "output_padding", sliding.rank, 0);
  Ints wanted = call.get_ints("output_shape", {});
  if (std::ssize(wanted) == x.rank()) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty()) wanted = bounded_setting(wanted, sliding.rank, 0, "output_shape");

  Extents low(sliding.rank);
  Extents high(sliding.rank);
  for (int64_t axis = 0; axis < sliding.rank; ++axis) {
    const Extent stretched = checked_mul(sliding.extents[axis], sliding.strides[axis]);
    const Extent full =
        checked_add(stretched, sliding.span(axis) - sliding.strides[axis] + extra[axis]);
    if (!wanted.empty() || sliding.same())
      sliding.share_padding(axis, full - (wanted.empty() ? stretched : wanted[axis]));
    low[axis] = sliding.span(axis) - 1 - sliding.low[axis];
    high[axis] = sliding.span(axis) - 1 - sliding.high[axis] + extra[axis];
  }
  const int64_t groups = call.get_int("group", 1);
  const Value y = call.graph().add("Conv", {x, transposed_weights(call.input(1), groups)},
                                   {{"input_dilations", sliding.strides},
                                    {"dilations", sliding.dilations},
                                    {"low", low},
                                    {"high", high},
                                    {"groups", groups}});
  return add_channel_bias(y, call.optional_input(2));
}

}  // namespace

Family convolution_family() {
  return {"Convolution",
          {
              {"Conv", 1, convolution},
              {"ConvInteger", 10, integer_convolution},
              {"ConvTranspose", 1, transposed_convolution},
          }};
}

}  // namespace fusewright::onnx
