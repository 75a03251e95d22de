#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

Results same_recipe(Call& call, std::initializer_list<const char*> attributes) {
  return call.graph().add(call.op(), {call.input(0)}, call.forward(attributes));
}

Results plain_recipe(Call& call) { return same_recipe(call, {}); }

Results recipe_with_alpha(Call& call) { return same_recipe(call, {"alpha"}); }

Results hard_sigmoid(Call& call) { return same_recipe(call, {"alpha", "beta"}); }

Results selu(Call& call) { return same_recipe(call, {"alpha", "gamma"}); }

Results relu(Call& call) { return apply("ReLU", call.input(0)); }

Results gelu(Call& call) {
  const bool by_tanh = call.choice("approximate", {"none", "tanh"}) == "tanh";
  return apply(by_tanh ? "GeLU" : "Gelu", call.float_input(0));
}

Results parametric_relu(Call& call) {
  const Value x = call.input(0);
  const Value sloped = x * call.input(1);
  if (sloped.extents() != x.extents())
    fail("slopes of the shape ", hints_of(call.input(1).extents()), " do not broadcast to ",
         hints_of(x.extents()));
  return select(apply("Less", x, 0.0), sloped, x);
}

Results thresholded_relu(Call& call) {
  const Value x = call.float_input(0);
  const Value passes = apply("Less", call.get_float("alpha", 1), widened(x));
  return select(passes, x, scalar_like(x, 0));
}

Results shrink(Call& call) {
  const Value x = as_real(call.input(0));
  const double bias = call.get_float("bias", 0);
  const double limit = call.get_float("lambd", 0.5);
  const Value upper = select(apply("Less", limit, x), x - bias, scalar_like(x, 0));
  return cast(select(apply("Less", x, -limit), x + bias, upper), call.input(0).dtype());
}

// Before opset 13 these operators treat all axes from `axis` on as one.
Ints softmax_axes(Call& call, Value x) {
  if (call.opset() >= 13) return {axis_index(call.get_int("axis", -1), x.rank())};
  return count_from(axis_index(call.get_int("axis", 1), x.rank()), x.rank());
}

Results softmax(Call& call) {
  const Value x = call.float_input(0);
  return call.graph().add(call.op(), {x}, {{"axis", softmax_axes(call, x)}});
}

Results hardmax(Call& call) {
  const Value x = call.float_input(0);
  const Ints axes = softmax_axes(call, x);
  if (is_empty(x)) return x;
  const Extents rows{product_of(extents_between(x, 0, axes[0])),
                     product_of(extents_between(x, axes[0], axes.back() + 1)),
                     product_of(extents_between(x, axes.back() + 1))};
  const Value best = call.graph().add("ArgReduce", {reshape(x, rows)},
                                      {{"kind", "max"}, {"axis", 1}, {"keep_dims", true}});
  const Value chosen = apply("Equal", best, along(iota(call.graph(), rows[1]), 1, 3));
  return reshape(cast(chosen, x.dtype()), x.extents());
}

}  // namespace

Family activation_family() {
  return {"Activations",
          {
              {"Celu", 12, recipe_with_alpha},
              {"Elu", 6, recipe_with_alpha},
              {"Gelu", 20, gelu},
              {"HardSigmoid", 6, hard_sigmoid},
              {"HardSwish", 14, plain_recipe},
              {"Hardmax", 1, hardmax},
              {"LeakyRelu", 6, recipe_with_alpha},
              {"LogSoftmax", 1, softmax},
              {"Mish", 18, plain_recipe},
              {"PRelu", 7, parametric_relu},
              {"Relu", 6, relu},
              {"Selu", 6, selu},
              {"Shrink", 9, shrink},
              {"Softmax", 1, softmax},
              {"Softplus", 1, plain_recipe},
              {"Softsign", 1, plain_recipe},
              {"Swish", 24, recipe_with_alpha},
              {"ThresholdedRelu", 10, thresholded_relu},
          }};
}

}  // namespace fusewright::onnx
