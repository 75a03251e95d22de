// Optimiser steps. Nothing mutates, so each gives the new values of what it updates.
#include "axes.hpp"
#include "define.hpp"

namespace fusewright::operators {
namespace {

// A new value must be able to take the place of the old one.
Value updated(const char* what, Value old, Value fresh) {
  if (!holds(equal(product_of(fresh.extents()), product_of(old.extents()))))
    fail("the update of ", what, " has the shape ", hints_of(fresh.extents()), ", not ",
         hints_of(old.extents()));
  return reshape(fresh, old.extents());
}

Value moving_average(const char* what, Value old, Value decay, Value sample, Value weight) {
  const Value kept = decay * old;
  return updated(what, old, kept + weight * sample);
}

Value assign_add(AttrsView, Value parameter, Value x) {
  return updated("the parameter", parameter, parameter + x);
}

// The operands are beta1, 1 - beta1, beta2, 1 - beta2, epsilon, lr, p, m, v, g, and any decay.
template <bool WithDecay>
Values adam(Graph, const Values& operands, AttrsView) {
  constexpr size_t kCount = WithDecay ? 11 : 10;
  expect_operands(operands, kCount, kCount);
  const Value epsilon = operands[4];
  const Value rate = operands[5];
  const Value parameter = operands[6];
  const Value gradient = operands[9];
  const Value m = moving_average("m", operands[7], operands[0], gradient, operands[1]);
  const Value v = moving_average("v", operands[8], operands[2], gradient * gradient, operands[3]);
  Value step = m / (apply("Sqrt", v) + epsilon);
  if (WithDecay) step = step + operands.back() * parameter;
  return {updated("the parameter", parameter, parameter - rate * step), m, v};
}

// 1 - beta^step, without the cancellation of the first steps.
Value bias_correction(Value beta, Value step) { return -apply("Expm1", step * apply("Log", beta)); }

Values lamb_optimizer(AttrsView, Value gradient, Value old_v, Value old_m, Value parameter,
                      Value beta1, Value rest1, Value beta2, Value rest2, Value epsilon, Value step,
                      Value use_decay, Value decay) {
  const Value v = moving_average("v", old_v, beta2, gradient * gradient, rest2);
  const Value m = moving_average("m", old_m, beta1, gradient, rest1);
  const Value unbiased_m = m / bias_correction(beta1, step);
  const Value unbiased_v = v / bias_correction(beta2, step);
  const Value direction = unbiased_m / (apply("Sqrt", unbiased_v) + epsilon);
  return {direction + use_decay * decay * parameter, v, m};
}

// Keeps a quotient finite in the operands' own type.
double tiny(DType dtype) {
  if (dtype == DType::Float16) return 0x1p-24;
  return dtype == DType::Float64 ? 0x1p-1022 : 0x1p-126;
}

// It widens for itself, since `tiny` goes by the type that was given.
Values lamb_weight(Graph, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 5, 5);
  const Definition widening{.name = "", .summary = "", .typed_like = {4}};
  const Values wide = prepare(widening, operands, attrs);
  const Value weight_norm = wide[0];
  const Value update_norm = wide[1];
  const Value rate = wide[2];
  const Value update = wide[3];
  const Value parameter = wide[4];

  const Value both_positive = apply("Less", 0, apply("Min", weight_norm, update_norm));
  const Value quotient = weight_norm / (update_norm + tiny(operands[1].dtype()));
  const Value trust = select(both_positive, quotient, scalar_like(quotient, 1));
  const Value fresh = updated("the parameter", parameter, parameter - trust * rate * update);
  return finish(widening, operands, {fresh});
}

Value clip_by_norm_no_div_sum(AttrsView, Value x, Value threshold, Value stand_in, Value least) {
  const Value above = apply("Less", threshold, x);
  return apply("Max", select(above, apply("Sqrt", select(above, x, stand_in)), x), least);
}

}  // namespace

void register_optimisers(const Registry& registry) {
  define<assign_add>(registry, {"AssignAdd", "(p, x): the new p, p + x", {}, Precision::AsGiven});
  define<adam<false>>(
      registry,
      {.name = "FusedAdam",
       .summary = "(beta1, 1 - beta1, beta2, 1 - beta2, epsilon, lr, p, m, v, g) -> (p, m, v)",
       .typed_like = {6, 7, 8}});
  define<adam<true>>(registry, {.name = "FusedAdamWeightDecay",
                                .summary = "As FusedAdam, with the weight decay as a last operand",
                                .typed_like = {6, 7, 8}});
  define<lamb_optimizer>(registry,
                         {.name = "LambApplyOptimizerAssign",
                          .summary = "(g, v, m, p, beta1, 1 - beta1, beta2, 1 - beta2, epsilon, "
                                     "step, use_decay, decay) -> (update, v, m)",
                          .typed_like = {3, 1, 2}});
  define<lamb_weight>(registry, {.name = "LambApplyWeightAssign",
                                 .summary = "(p_norm, update_norm, lr, update, p): the new p",
                                 .precision = Precision::AsGiven});
  define<clip_by_norm_no_div_sum>(
      registry, {"ClipByNormNoDivSum", "(x, a, b, c): max(x > a ? sqrt(x) : x, c)"});
}

}  // namespace fusewright::operators
