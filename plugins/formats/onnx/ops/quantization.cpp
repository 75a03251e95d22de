#include <algorithm>

#include "codes.hpp"
#include "ops/quantized.hpp"
#include "ops/sliding.hpp"

namespace fusewright::onnx {
namespace {

// Makes a scale or zero point broadcast against x, be it for the tensor, an axis or blocks.
Value spread_parameter(Call& call, Value parameter, Value x) {
  const int64_t given_axis = call.get_int("axis", 1);
  const int64_t block = call.get_int("block_size", 0);
  if (has_one_element(parameter)) return reshape(parameter, {});
  const int64_t axis = axis_index(given_axis, x.rank());
  const Extent extent = x.extent(axis);
  Extents wanted{extent};
  if (block > 0) {
    wanted = x.extents();
    wanted[axis] = ceil_div(extent, block);
  }
  if (!holds_equal(parameter.extents(), wanted))
    fail("a scale or zero point has the shape ", hints_of(parameter.extents()), ", not ",
         hints_of(wanted));
  return block > 0 ? over_blocks(parameter, axis, block, extent) : along(parameter, axis, x.rank());
}

DType type_attribute(Call& call, const char* name, DType fallback) {
  const int64_t code = call.get_int(name, 0);
  return code == 0 ? fallback : dtype_of_code(code);
}

Results quantize_dynamically(Call& call) {
  const auto [codes, scale, zero] = dynamically_quantized(call.float_input(0));
  return Values{codes, scale, zero};
}

// A scale or zero point of the left operand, for the whole of it or for each row.
Value by_row(Call& call, size_t input) {
  const Value given = call.optional_input(input);
  return given && given.rank() == 1 && call.input(0).rank() > 1 ? along(given, 0, 2) : given;
}

Results integer_matrix_product(Call& call) {
  const Value a = centred(call.input(0), by_row(call, 2));
  return numpy_matmul(a, centred(call.input(1), call.optional_input(3)));
}

// One number, or one for each of `count` channels along `axis` of a value of that rank.
Value by_channel(Call& call, size_t input, Extent count = 1, int64_t axis = 0, int64_t rank = 1) {
  const Value given = widened(call.input(input));
  if (has_one_element(given)) return reshape(given, {});
  if (!holds_equal(given.extents(), Extents{count}))
    fail("input ", input, " has the shape ", hints_of(given.extents()), ", not [", count.hint(),
         "]");
  return along(given, axis, rank);
}

// Inputs 6 and 7 are the result's scale and zero point.
Value requantized(Call& call, Value sums, Value scale_of_sums) {
  const Value factor = scale_of_sums / by_channel(call, 6);
  return quantized(cast(sums, factor.dtype()) * factor, by_channel(call, 7), call.input(7).dtype());
}

Results quantized_matrix_product(Call& call) {
  const Value a = centred(call.input(0), by_row(call, 2));
  const Value sums = numpy_matmul(a, centred(call.input(3), call.input(5)));
  Value scale = widened(by_row(call, 1)) * widened(call.float_input(4));
  if (scale.rank() > sums.rank()) scale = drop_axis(scale, -1);
  return requantized(call, sums, scale);
}

Results quantized_convolution(Call& call) {
  const Value weights = call.input(3);
  expect_rank(weights, 3);
  const Extent filters = weights.extent(0);
  const Value x = centred(call.input(0), by_channel(call, 2));
  const Value sums =
      convolve(call, x, centred(weights, by_channel(call, 5, filters, 0, weights.rank())));
  const Value scale = by_channel(call, 1) * by_channel(call, 4, filters, 1, weights.rank());
  return requantized(call, add_channel_bias(sums, call.optional_input(8)), scale);
}

}  // namespace

Results quantize_linear(Call& call) {
  const bool saturate = call.flag("saturate", true);
  const Value x = call.input(0);
  const Value scale = spread_parameter(call, call.input(1), x);
  const Value zero = call.item(2) ? spread_parameter(call, call.input(2), x) : Value();
  const DType precision =
      type_attribute(call, "precision", is_float(scale.dtype()) ? scale.dtype() : DType::Float64);
  const Value dividend = cast(x, precision);
  Value ratio = dividend / cast(scale, precision);
  const NarrowType* narrow = narrow_type_of(call);
  if (narrow == nullptr) {
    return quantized(ratio, zero,
                     type_attribute(call, "output_dtype", zero ? zero.dtype() : DType::UInt8));
  }
  call.ignore("output_dtype");
  ratio = widened(ratio);
  if (narrow->is_integer())
    return clamped_to_narrow(*narrow, quantized(ratio, zero, ratio.dtype()));
  if (zero) ratio = ratio + cast(zero, ratio.dtype());
  return cast_to_narrow(*narrow, ratio, saturate, call.opset());
}

Results dequantize_linear(Call& call) {
  const Value x = call.input(0);
  const Value scale = spread_parameter(call, widened(call.float_input(1)), x);
  const Value zero = call.item(2) ? spread_parameter(call, call.input(2), x) : Value();
  const DType to = type_attribute(call, "output_dtype", call.input(1).dtype());
  const NarrowType* narrow = narrow_type_of(call);
  if (narrow == nullptr || narrow->is_integer()) return cast(dequantized(x, scale, zero), to);
  const Value wide = cast(x, scale.dtype());
  return cast((zero ? wide - cast(zero, scale.dtype()) : wide) * scale, to);
}

Family quantization_family() {
  return {"Quantisation",
          {
              {"DequantizeLinear", 10, dequantize_linear},
              {"DynamicQuantizeLinear", 11, quantize_dynamically},
              {"MatMulInteger", 10, integer_matrix_product},
              {"QLinearConv", 10, quantized_convolution},
              {"QLinearMatMul", 10, quantized_matrix_product, "Integers of 8 bits."},
              {"QuantizeLinear", 10, quantize_linear},
          }};
}

}  // namespace fusewright::onnx
