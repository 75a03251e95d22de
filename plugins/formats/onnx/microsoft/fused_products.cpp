// Float products and convolutions, with the transposes before them and the activations after.
#include <algorithm>
#include <cmath>

#include "microsoft/families.hpp"
#include "ops/sliding.hpp"

namespace fusewright::onnx {
namespace {

// The standard operator that the attribute `activation` names, with its settings in order.
Value activated(Call& call, Value x, const std::vector<double>& settings) {
  struct Activation {
    std::string_view op;
    std::vector<const char*> attributes;
  };
  static const std::vector<Activation> kActivations{{"Clip", {"min", "max"}},
                                                    {"Elu", {"alpha"}},
                                                    {"HardSwish", {}},
                                                    {"HardSigmoid", {"alpha", "beta"}},
                                                    {"LeakyRelu", {"alpha"}},
                                                    {"Relu", {}},
                                                    {"Sigmoid", {}},
                                                    {"Selu", {"alpha", "gamma"}},
                                                    {"Softplus", {}},
                                                    {"Softsign", {}},
                                                    {"Tanh", {}},
                                                    {"ThresholdedRelu", {"alpha"}}};
  const std::string name = call.has("activation") ? call.get_string("activation") : "";
  if (name.empty()) return x;
  const auto found = std::ranges::find(kActivations, name, &Activation::op);
  if (found == kActivations.end()) fail("the activation '", name, "' is not supported");
  const Attrs attrs;
  for (size_t i = 0; i < std::min(settings.size(), found->attributes.size()); ++i)
    if (!std::isnan(settings[i])) attrs.set(found->attributes[i], settings[i]);
  // Until opset 11, Clip has its bounds as attributes.
  return call.standard(name, {x}, attrs, name == "Clip" ? 10 : Call::kUsualOpset);
}

Value activated_by_attributes(Call& call, Value x) {
  const double second = call.get_float("activation_beta", call.get_float("activation_gamma", NAN));
  return activated(call, x, {call.get_float("activation_alpha", NAN), second});
}

// With `batch`, the first axis is the rows, and moves behind the batch axes.
Value product_operand(Call& call, size_t index, const char* matrix, const char* batch) {
  Value x = call.float_input(index);
  if (call.flag(batch)) {
    expect_rank(x, 3);
    x = move_axis(x, 0, -2);
  }
  return call.flag(matrix) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
}

Value scaled_product(Call& call) {
  const Value a = product_operand(call, 0, "transA", "transBatchA");
  const Value b = product_operand(call, 1, "transB", "transBatchB");
  const double alpha = call.get_float("alpha", 1);
  // A product that is still to be scaled might not fit a half type.
  if (alpha == 1) return numpy_matmul(a, b);
  return cast(numpy_matmul(widened(a), widened(b)) * alpha, a.dtype());
}

Results fused_matmul(Call& call) { return scaled_product(call); }

Results activated_matmul(Call& call) {
  const Value y = scaled_product(call);
  if (call.has("activation") && call.get_string("activation") == "Softmax")
    return call.standard("Softmax", {y}, {{"axis", call.get_int("activation_axis", -1)}});
  return activated_by_attributes(call, y);
}

Results fused_gemm(Call& call) {
  const Value y = call.standard("Gemm", {call.item(0), call.item(1), call.item(2)},
                                call.forward({"alpha", "beta", "transA", "transB"}));
  return activated_by_attributes(call, y);
}

Results gemm_fast_gelu(Call& call) {
  const Value y = numpy_matmul(call.float_input(0), call.float_input(1));
  return cast(apply("GeLU", plus_bias(call, widened(y), 2)), y.dtype());
}

Results fused_convolution(Call& call) {
  Value y = add_channel_bias(convolve(call, call.input(0), call.input(1)), call.optional_input(2));
  if (call.item(3)) y = y + cast(float_of_shape(call, 3, y.extents()), y.dtype());
  const bool has_settings = call.has("activation_params");
  return activated(call, y,
                   has_settings ? call.get_floats("activation_params") : std::vector<double>());
}

Results channels_last_convolution(Call& call) {
  return with_channels_first(call.input(0), true, [&](Value x) {
    return add_channel_bias(convolve(call, x, move_axis(call.input(1), -1, 1)),
                            call.optional_input(2));
  });
}

}  // namespace

Family fused_product_family() {
  return {"ONNX Runtime: float products",
          {
              {"com.microsoft.FusedConv", 1, fused_convolution},
              {"com.microsoft.FusedGemm", 1, fused_gemm},
              {"com.microsoft.FusedMatMul", 1, fused_matmul},
              {"com.microsoft.FusedMatMulActivation", 1, activated_matmul},
              {"com.microsoft.GemmFastGelu", 1, gemm_fast_gelu},
              {"com.microsoft.NhwcConv", 1, channels_last_convolution},
              {"com.microsoft.TransposeMatMul", 1, fused_matmul},
          }};
}

}  // namespace fusewright::onnx
