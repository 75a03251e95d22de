// Activations, the loss that goes with the sigmoid, and their gradients.
#include <numbers>

#include "define.hpp"

namespace fusewright::operators {
namespace {

constexpr double kGeluCubic = 0.044715;
constexpr double kGeluScale = 2 * 0.7978845608028654;  // 2 sqrt(2 / pi)
// Beyond this the slope of GeLU is exactly 0 or 1, even in float64.
constexpr double kGeluFlat = 30;

// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative u.
Value gelu_gate(Value x, Value square) {
  return apply("Sigmoid", x * (square * (kGeluScale * kGeluCubic) + kGeluScale));
}

Value gelu(AttrsView, Value x) { return x * gelu_gate(x, x * x); }

Values gelu_grad(Graph, const Values& operands, AttrsView) {
  expect_operands(operands, 2, 3);  // The forward result may follow, and is not needed.
  const Value dy = operands[0];
  // Unclamped, a huge x would give zero times infinity.
  const Value x = apply("Min", apply("Max", operands[1], -kGeluFlat), kGeluFlat);
  const Value square = x * x;
  const Value gate = gelu_gate(x, square);
  const Value inner_slope = square * (3 * kGeluScale * kGeluCubic) + kGeluScale;
  const Value gate_slope = gate * (1 - gate);
  return {dy * (gate + x * gate_slope * inner_slope)};
}

Value relu(AttrsView, Value x) { return apply("Max", x, 0); }

Value relu_grad(AttrsView, Value dy, Value y) {
  const Value positive = apply("Less", 0, y);
  return select(positive, dy, scalar_like(dy, 0));
}

Values relu_with_mask(AttrsView, Value x) { return {apply("Max", x, 0), apply("Less", 0, x)}; }

Value masked_gradient(AttrsView, Value dy, Value mask) {
  return select(mask, dy, scalar_like(dy, 0));
}

// NaN is not below zero, so it passes through.
Value below_zero(Value x, Value replacement) {
  return select(apply("Less", x, 0.0), replacement, x);
}

Value unit_clamp(Value x) { return apply("Min", apply("Max", x, 0.0), 1.0); }

// What softplus adds to max(x, 0).
Value softplus_tail(Value x) { return apply("Log1p", apply("Exp", -apply("Abs", x))); }

Value softplus(AttrsView, Value x) {
  const Value tail = softplus_tail(x);
  return apply("Max", x, 0.0) + tail;
}

Value mish(AttrsView attrs, Value x) { return x * apply("Tanh", softplus(attrs, x)); }

Value erf_gelu(AttrsView, Value x) {
  const Value twice_the_odds = apply("Erf", x * (1 / std::numbers::sqrt2)) + 1.0;
  return x * 0.5 * twice_the_odds;
}

Value elu(AttrsView attrs, Value x) {
  return below_zero(x, apply("Expm1", x) * attrs.get_float("alpha", 1.0));
}

Value selu(AttrsView attrs, Value x) {
  const Value negative = apply("Expm1", x) * attrs.get_float("alpha", 1.6732632423543772);
  return below_zero(x, negative) * attrs.get_float("gamma", 1.0507009873554805);
}

Value celu(AttrsView attrs, Value x) {
  const double alpha = attrs.get_float("alpha", 1.0);
  return below_zero(x, apply("Expm1", x / alpha) * alpha);
}

Value leaky_relu(AttrsView attrs, Value x) {
  return below_zero(x, x * attrs.get_float("alpha", 0.01));
}

Value hard_sigmoid(AttrsView attrs, Value x) {
  return unit_clamp(x * attrs.get_float("alpha", 0.2) + attrs.get_float("beta", 0.5));
}

Value hard_swish(AttrsView, Value x) { return x * unit_clamp(x * (1.0 / 6) + 0.5); }

Value softsign(AttrsView, Value x) { return x / (apply("Abs", x) + 1.0); }

Value swish(AttrsView attrs, Value x) {
  const double alpha = attrs.get_float("alpha", 1.0);
  return x * apply("Sigmoid", alpha == 1 ? x : x * alpha);
}

Value sigmoid_grad(AttrsView, Value y, Value dy) { return (1 - y) * y * dy; }

Value tanh_grad(AttrsView, Value y, Value dy) { return dy * (1 - y * y); }

Value sqrt_grad(AttrsView, Value y, Value dy) { return dy / (y + y); }

Value sigmoid_cross_entropy(AttrsView, Value x, Value label) {
  const Value tail = softplus_tail(x);
  const Value hinge = apply("Max", x, 0);
  return hinge - x * label + tail;
}

Value sigmoid_cross_entropy_grad(AttrsView, Value x, Value label, Value dout) {
  return (apply("Sigmoid", x) - label) * dout;
}

}  // namespace

void register_activations(const Registry& registry) {
  define<gelu>(registry, {"GeLU", "(x): x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2"});
  define<gelu_grad>(registry, {"GeLUGrad", "(dy, x, [y]): the gradient of GeLU"});
  define<relu>(registry, {"ReLU", "(x): max(x, 0)", {}, Precision::AsGiven});
  define<relu_grad>(registry,
                    {"ReluGrad", "(dy, y): dy where y > 0, else 0", {}, Precision::AsGiven});
  define<relu_with_mask>(registry, {"ReLUV2", "(x) -> (max(x, 0), x > 0)", {}, Precision::AsGiven});
  define<masked_gradient>(registry,
                          {"ReluGradV2", "(dy, mask): dy where mask", {}, Precision::AsGiven});
  define<celu>(registry,
               lenient({"Celu", "(x): x, or below zero alpha * expm1(x / alpha)", {"alpha"}}));
  define<elu>(registry, lenient({"Elu", "(x): x, or below zero alpha * expm1(x)", {"alpha"}}));
  define<erf_gelu>(registry, lenient({"Gelu", "(x): x * (1 + erf(x / sqrt(2))) / 2"}));
  define<hard_sigmoid>(
      registry,
      lenient({"HardSigmoid", "(x): alpha * x + beta, kept within [0, 1]", {"alpha", "beta"}}));
  define<hard_swish>(registry,
                     lenient({"HardSwish", "(x): x * (x / 6 + 1 / 2, kept within [0, 1])"}));
  define<leaky_relu>(registry,
                     lenient({"LeakyRelu", "(x): x, or below zero alpha * x", {"alpha"}}));
  define<mish>(registry, lenient({"Mish", "(x): x * tanh(Softplus(x))"}));
  define<selu>(registry, lenient({"Selu", "(x): gamma * Elu(x)", {"alpha", "gamma"}}));
  define<softplus>(registry, lenient({"Softplus", "(x): log(1 + exp(x)), without overflow"}));
  define<softsign>(registry, lenient({"Softsign", "(x): x / (1 + |x|)"}));
  define<swish>(registry, lenient({"Swish", "(x): x * sigmoid(alpha * x)", {"alpha"}}));
  define<sigmoid_grad>(registry, {"SigmoidGrad", "(y, dy): the gradient of Sigmoid"});
  define<tanh_grad>(registry, {"TanhGrad", "(y, dy): the gradient of Tanh"});
  define<sqrt_grad>(registry, {"SqrtGrad", "(y, dy): the gradient of Sqrt"});
  define<sigmoid_cross_entropy>(
      registry, {"SigmoidCrossEntropyWithLogits", "(x, label): the binary cross-entropy"});
  define<sigmoid_cross_entropy_grad>(
      registry, {"SigmoidCrossEntropyWithLogitsGrad",
                 "(x, label, dout): the gradient of the binary cross-entropy"});
}

}  // namespace fusewright::operators
