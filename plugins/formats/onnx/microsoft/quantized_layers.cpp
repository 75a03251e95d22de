// Operators on 8-bit tensors. Products are integer ones; all else is done in float32.
#include "microsoft/families.hpp"
#include "ops/quantized.hpp"

namespace fusewright::onnx {
namespace {

// An input with its scale and its zero point, which are the two after it.
Value real_input(Call& call, size_t index) {
  call.input(index + 1);
  return dequantized(call.input(index), one_number(call, index + 1), one_number(call, index + 2));
}

// To the scale at `index` and the zero point after it, in the type of the input `like`.
Value quantized_result(Call& call, Value y, size_t index, size_t like = 0) {
  const Value zero = one_number(call, index + 1);
  call.float_input(index);
  return quantized(y / one_number(call, index), zero, (zero ? zero : call.input(like)).dtype());
}

Results quantized_sum(Call& call) {
  const Value a = real_input(call, 0);
  return quantized_result(call, a + real_input(call, 3), 6);
}

Results quantized_multiple(Call& call) {
  const Value a = real_input(call, 0);
  return quantized_result(call, a * real_input(call, 3), 6);
}

Results quantized_where(Call& call) {
  const Value chosen = real_input(call, 1);
  return quantized_result(call, select(call.input(0), chosen, real_input(call, 4)), 7, 1);
}

Results quantized_concat(Call& call) {
  Values parts;
  for (size_t i = 2; i < call.input_count(); i += 3)
    parts.push_back(quantized_result(call, real_input(call, i), 0, i));
  return concat(parts, call.get_int("axis"));
}

Results quantized_unary(Call& call, const char* op, const Attrs& attrs,
                        int64_t opset = Call::kUsualOpset) {
  return quantized_result(call, call.standard(op, {real_input(call, 0)}, attrs, opset), 3);
}

Results quantized_sigmoid(Call& call) { return quantized_unary(call, "Sigmoid", {}); }

Results quantized_leaky_relu(Call& call) {
  return quantized_unary(call, "LeakyRelu", call.forward({"alpha"}));
}

Results quantized_softmax(Call& call) {
  return quantized_unary(call, "Softmax", {{"axis", call.get_int("axis", -1)}},
                         std::max<int64_t>(call.get_int("opset"), 1));
}

Results quantized_mean(Call& call) {
  return quantized_unary(call, "ReduceMean", call.forward({"axes", "keepdims"}), 13);
}

Results quantized_pool(Call& call, const char* op, const Attrs& attrs) {
  const Value y = with_channels_first(real_input(call, 0), call.flag("channels_last"),
                                      [&](Value x) { return call.standard(op, {x}, attrs); });
  return quantized_result(call, y, 3);
}

Results quantized_average_pool(Call& call) {
  return quantized_pool(call, "AveragePool",
                        call.forward({"auto_pad", "ceil_mode", "count_include_pad", "kernel_shape",
                                      "pads", "strides"}));
}

Results quantized_global_pool(Call& call) { return quantized_pool(call, "GlobalAveragePool", {}); }

Results channels_last_max_pool(Call& call) {
  const Attrs attrs =
      call.forward({"auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "strides"});
  return with_channels_first(call.input(0), true,
                             [&](Value x) { return call.standard("MaxPool", {x}, attrs); });
}

Results quantized_convolution_in_any_layout(Call& call) {
  const Attrs attrs =
      call.forward({"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"});
  return with_channels_first(call.input(0), call.flag("channels_last"), [&](Value x) {
    Items inputs{x};
    for (size_t i = 1; i < call.input_count(); ++i) inputs.push_back(call.item(i));
    return call.standard("QLinearConv", inputs, attrs);
  });
}

Results quantized_gemm(Call& call) {
  const auto factor = [&](size_t index, const char* flag) {
    expect_rank(call.input(index), 2, 2);
    return call.flag(flag) ? transpose(call.input(index), {1, 0}) : call.input(index);
  };
  const Value a = centred(factor(0, "transA"), one_number(call, 2));
  const Value b = factor(3, "transB");
  Value sums = apply("MatMul", a, centred(b, by_column(call, 5, b)));
  if (call.item(6)) {
    const Extents shape = sums.extents();
    sums = sums + call.input(6);
    if (sums.extents() != shape)
      fail("a bias of the shape ", hints_of(call.input(6).extents()), " does not broadcast to ",
           hints_of(shape));
  }
  call.float_input(1);
  call.float_input(4);
  Value scale = one_number(call, 1) * by_column(call, 4, b) * call.get_float("alpha", 1);
  if (!call.item(7)) return cast(sums, scale.dtype()) * scale;
  scale = scale / one_number(call, 7);
  const Value zero = one_number(call, 8);
  return quantized(cast(sums, scale.dtype()) * scale, zero, (zero ? zero : call.input(0)).dtype());
}

Results integer_product_to_float(Call& call) {
  const Value a = call.input(0), b = call.input(1);
  const auto by_left_row = [&](size_t index) {
    const Value given = call.optional_input(index);
    if (!given || has_one_element(given)) return one_number(call, index);
    return widened(given.rank() == 1 ? insert_axis(given, 1) : given);
  };
  const DType dtype = call.float_input(2).dtype();
  call.float_input(3);
  const Value y = scaled_integer_product({a, by_left_row(2), by_left_row(4)},
                                         {b, by_column(call, 3, b), by_column(call, 5, b)});
  return cast(plus_bias(call, y, 6), dtype);
}

Results dynamic_product(Call& call) {
  const Value b = call.input(1);
  call.float_input(2);
  const Value y = scaled_integer_product(dynamically_quantized(widened(call.float_input(0))),
                                         {b, by_column(call, 2, b), by_column(call, 3, b)});
  return cast(plus_bias(call, y, 4), call.input(0).dtype());
}

Results wide_integer_product(Call& call) {
  const bool is_unsigned = !is_signed(call.input(0).dtype()) && !is_signed(call.input(1).dtype());
  const Value a = centred(call.input(0), {});
  const Value y = numpy_matmul(a, centred(call.input(1), {}));
  return is_unsigned ? cast(y, DType::UInt32) : y;
}

}  // namespace

Family quantized_layer_family() {
  return {"ONNX Runtime: 8-bit operators",
          {
              {"com.microsoft.DequantizeLinear", 1, dequantize_linear},
              {"com.microsoft.DynamicQuantizeMatMul", 1, dynamic_product},
              {"com.microsoft.MatMulInteger16", 1, wide_integer_product},
              {"com.microsoft.MatMulIntegerToFloat", 1, integer_product_to_float},
              {"com.microsoft.NhwcMaxPool", 1, channels_last_max_pool},
              {"com.microsoft.QGemm", 1, quantized_gemm},
              {"com.microsoft.QLinearAdd", 1, quantized_sum},
              {"com.microsoft.QLinearAveragePool", 1, quantized_average_pool},
              {"com.microsoft.QLinearConcat", 1, quantized_concat},
              {"com.microsoft.QLinearConv", 1, quantized_convolution_in_any_layout},
              {"com.microsoft.QLinearGlobalAveragePool", 1, quantized_global_pool},
              {"com.microsoft.QLinearLeakyRelu", 1, quantized_leaky_relu},
              {"com.microsoft.QLinearMul", 1, quantized_multiple},
              {"com.microsoft.QLinearReduceMean", 1, quantized_mean},
              {"com.microsoft.QLinearSigmoid", 1, quantized_sigmoid},
              {"com.microsoft.QLinearSoftmax", 1, quantized_softmax},
              {"com.microsoft.QLinearWhere", 1, quantized_where},
              {"com.microsoft.QuantizeLinear", 1, quantize_linear},
          }};
}

}  // namespace fusewright::onnx
