#include <numbers>

#include "families.hpp"

namespace fusewright::operators::nn {
namespace {

using Formula = Value (*)(Value x, AttrsView attrs);

template <Formula formula>
Values activation(Graph /*graph*/, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 1, 1);
  return {cast(formula(working(operands[0]), attrs), operands[0].dtype())};
}

// NaN is not below zero, so it passes through.
Value below_zero(Value x, Value replacement) {
  return select(apply("Less", x, 0.0), replacement, x);
}

Value unit_clamp(Value x) { return apply("Min", apply("Max", x, 0.0), 1.0); }

Value softplus(Value x, AttrsView /*attrs*/) {
  const Value excess = apply("Log1p", apply("Exp", -apply("Abs", x)));
  return apply("Max", x, 0.0) + excess;
}

Value mish(Value x, AttrsView attrs) { return x * apply("Tanh", softplus(x, attrs)); }

Value erf_gelu(Value x, AttrsView /*attrs*/) {
  const Value twice_the_odds = apply("Erf", x * (1 / std::numbers::sqrt2)) + 1.0;
  return x * 0.5 * twice_the_odds;
}

Value elu(Value x, AttrsView attrs) {
  return below_zero(x, apply("Expm1", x) * attrs.get_float("alpha", 1.0));
}

Value selu(Value x, AttrsView attrs) {
  const Value negative = apply("Expm1", x) * attrs.get_float("alpha", 1.6732632423543772);
  return below_zero(x, negative) * attrs.get_float("gamma", 1.0507009873554805);
}

Value celu(Value x, AttrsView attrs) {
  const double alpha = attrs.get_float("alpha", 1.0);
  return below_zero(x, apply("Expm1", x / alpha) * alpha);
}

Value leaky_relu(Value x, AttrsView attrs) {
  return below_zero(x, x * attrs.get_float("alpha", 0.01));
}

Value hard_sigmoid(Value x, AttrsView attrs) {
  return unit_clamp(x * attrs.get_float("alpha", 0.2) + attrs.get_float("beta", 0.5));
}

Value hard_swish(Value x, AttrsView /*attrs*/) { return x * unit_clamp(x * (1.0 / 6) + 0.5); }

Value softsign(Value x, AttrsView /*attrs*/) { return x / (apply("Abs", x) + 1.0); }

Value swish(Value x, AttrsView attrs) {
  const double alpha = attrs.get_float("alpha", 1.0);
  return x * apply("Sigmoid", alpha == 1 ? x : x * alpha);
}

}  // namespace

void register_activations(const Registry& registry) {
  registry.add_operator("Celu", "x, or below zero alpha * expm1(x / alpha)", activation<celu>);
  registry.add_operator("Elu", "x, or below zero alpha * expm1(x)", activation<elu>);
  registry.add_operator("Gelu", "x * (1 + erf(x / sqrt(2))) / 2", activation<erf_gelu>);
  registry.add_operator("HardSigmoid", "alpha * x + beta, kept within [0, 1]",
                        activation<hard_sigmoid>);
  registry.add_operator("HardSwish", "x * (x / 6 + 1 / 2, kept within [0, 1])",
                        activation<hard_swish>);
  registry.add_operator("LeakyRelu", "x, or below zero alpha * x", activation<leaky_relu>);
  registry.add_operator("Mish", "x * tanh(Softplus(x))", activation<mish>);
  registry.add_operator("Selu", "gamma * Elu(x)", activation<selu>);
  registry.add_operator("Softplus", "log(1 + exp(x)), without overflow", activation<softplus>);
  registry.add_operator("Softsign", "x / (1 + |x|)", activation<softsign>);
  registry.add_operator("Swish", "x * sigmoid(alpha * x)", activation<swish>);
}

}  // namespace fusewright::operators::nn
