// Activations, the loss that goes with the sigmoid, and their gradients.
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

Value sigmoid_grad(AttrsView, Value y, Value dy) { return (1 - y) * y * dy; }

Value tanh_grad(AttrsView, Value y, Value dy) { return dy * (1 - y * y); }

Value sqrt_grad(AttrsView, Value y, Value dy) { return dy / (y + y); }

Value sigmoid_cross_entropy(AttrsView, Value x, Value label) {
  const Value tail = apply("Log1p", apply("Exp", -apply("Abs", x)));
  const Value hinge = apply("Max", x, 0);
  return hinge - x * label + tail;
}

Value sigmoid_cross_entropy_grad(AttrsView, Value x, Value label, Value dout) {
  return (apply("Sigmoid", x) - label) * dout;
}

}  // namespace

void register_activations(const Registry& registry) {
  define<gelu>(registry, {"GeLU", "(x): the Gaussian error linear unit, in its tanh form"});
  define<gelu_grad>(registry, {"GeLUGrad", "(dy, x, [y]): the gradient of GeLU"});
  define<relu>(registry, {"ReLU", "(x): max(x, 0)", {}, Precision::AsGiven});
  define<relu_grad>(registry,
                    {"ReluGrad", "(dy, y): dy where y > 0, else 0", {}, Precision::AsGiven});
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
