// The gradients of the normalisations and of a bias.
#include "define.hpp"
#include "nn/statistics.hpp"

namespace fusewright::operators {
namespace {

Value standardize_grad(AttrsView attrs, Value dy, Value y, Value inverse_deviation) {
  expect_shape("dy", dy, y.extents());
  return through_statistics(dy, y, checked_axes(attrs.get_ints("axis", {}), y.rank())) *
         inverse_deviation;
}

Values layer_norm_grad(AttrsView attrs, Value x, Value dy, Value variance, Value mean,
                       Value gamma) {
  const LayerAxes axes(attrs, x, gamma);
  expect_shape("dy", dy, x.extents());
  expect_shape("variance", variance, axes.statistics_shape);
  expect_shape("mean", mean, axes.statistics_shape);

  const Value scale = apply("Rsqrt", variance + attrs.get_float("epsilon", kLayerNormEpsilon));
  const Value normalised = (x - mean) * scale;
  const Value dx = through_statistics(dy * gamma, normalised, axes.normalised) * scale;
  return {dx, sum_dropping(dy * normalised, axes.shared), sum_dropping(dy, axes.shared)};
}

Values batch_norm_grad(Graph, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 5, 6);  // A library's reserve space may follow, and is not needed.
  const Value dy = operands[0];
  const Value x = operands[1];
  expect_shape("dy", dy, x.extents());
  const Channels channels(attrs, x);
  const Value gamma = channels.spread("gamma", operands[2]);
  const Value mean = channels.spread("the mean", operands[3]);
  const Value spread = channels.spread("the scale or variance", operands[4]);

  const bool training = attrs.get_bool("is_training", false);
  const Value scale =
      training ? spread : apply("Rsqrt", spread + attrs.get_float("epsilon", kUsualEpsilon));
  const Value normalised = (x - mean) * scale;
  const Value dbeta = sum_keeping(dy, channels.other_axes());
  const Value dgamma = sum_keeping(dy * normalised, channels.other_axes());
  const Value count = count_over(x, channels.other_axes());
  const Value gradient =
      training ? through_statistics(dy, normalised, dbeta / count, dgamma / count) : dy;
  return {gradient * (gamma * scale), channels.flat(dgamma), channels.flat(dbeta)};
}

Value bias_add_grad(AttrsView attrs, Value dy) {
  return sum_dropping(dy, Channels(attrs, dy).other_axes());
}

}  // namespace

void register_normalisation_gradients(const Registry& registry) {
  define<standardize_grad>(
      registry,
      {"StandardizeGrad", "(dy, y, 1 / deviation): the gradient of Standardize", {"axis"}});
  define<layer_norm_grad>(registry,
                          {.name = "LayerNormGrad",
                           .summary = "(x, dy, variance, mean, gamma) -> (dx, dgamma, dbeta)",
                           .attributes = {"begin_norm_axis", "begin_params_axis", "epsilon"},
                           .typed_like = {0, 4, 4}});
  define<batch_norm_grad>(registry,
                          {.name = "BatchNormGrad",
                           .summary = "(dy, x, gamma, mean, scale) -> (dx, dgamma, dbeta)",
                           .attributes = {"is_training", "epsilon", "format"},
                           .typed_like = {1, 2, 2}});
  define<bias_add_grad>(
      registry,
      {"BiasAddGrad", "(dy): the gradient of BiasAdd's bias", {"format"}, Precision::AsGiven});
}

}  // namespace fusewright::operators
