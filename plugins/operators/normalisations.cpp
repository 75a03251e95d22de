// Layer norm, batch norm, biases, and their gradients.
#include "axes.hpp"
#include "define.hpp"

namespace fusewright::operators {
namespace {

constexpr double kLayerNormEpsilon = 1e-12;
constexpr double kBatchNormEpsilon = 1e-5;
constexpr double kBatchNormMomentum = 0.1;

// In two passes: the mean of the squares less the square of the mean would cancel.
struct Moments {
  Moments(Value x, const Ints& axes)
      : mean(mean_keeping(x, axes)),
        centred(x - mean),
        variance(mean_keeping(centred * centred, axes)) {}

  Value mean;
  Value centred;
  Value variance;
};

// The gradient through (x - mean) / deviation, where both statistics depend on x.
Value through_statistics(Value gradient, Value normalised, Value gradient_mean,
                         Value product_mean) {
  const Value centred = gradient - gradient_mean;
  return centred - normalised * product_mean;
}

struct LayerAxes {
  LayerAxes(AttrsView attrs, Value x, Value gamma) : statistics_shape(x.shape()) {
    normalised = axis_range(checked_axis(attrs.get_int("begin_norm_axis", -1), x.rank()), x.rank());
    for (const int64_t axis : normalised) statistics_shape[axis] = 1;
    const int64_t first_parameter = checked_axis(attrs.get_int("begin_params_axis", -1), x.rank());
    shared = axis_range(0, first_parameter);
    expect_shape("gamma", gamma, Shape(x.dims().begin() + first_parameter, x.dims().end()));
  }

  Shape statistics_shape;
  Ints normalised;
  Ints shared;  // The axes along which one gamma serves many elements.
};

Values layer_norm(AttrsView attrs, Value x, Value gamma, Value beta) {
  const LayerAxes axes(attrs, x, gamma);
  expect_shape("beta", beta, gamma.shape());
  const Moments moments(x, axes.normalised);
  const double epsilon = attrs.get_float("epsilon", kLayerNormEpsilon);
  const Value y = moments.centred * apply("Rsqrt", moments.variance + epsilon) * gamma + beta;
  return {y, moments.mean, moments.variance};
}

Values layer_norm_grad(AttrsView attrs, Value x, Value dy, Value variance, Value mean,
                       Value gamma) {
  const LayerAxes axes(attrs, x, gamma);
  expect_shape("dy", dy, x.shape());
  expect_shape("variance", variance, axes.statistics_shape);
  expect_shape("mean", mean, axes.statistics_shape);

  const Value scale = apply("Rsqrt", variance + attrs.get_float("epsilon", kLayerNormEpsilon));
  const Value normalised = (x - mean) * scale;
  const Value gradient = dy * gamma;
  const Value gradient_mean = mean_keeping(gradient, axes.normalised);
  const Value product_mean = mean_keeping(gradient * normalised, axes.normalised);
  const Value dx = through_statistics(gradient, normalised, gradient_mean, product_mean) * scale;
  return {dx, sum_dropping(dy * normalised, axes.shared), sum_dropping(dy, axes.shared)};
}

Values batch_norm(AttrsView attrs, Value x, Value gamma, Value beta, Value moving_mean,
                  Value moving_variance) {
  const Channels channels(attrs, x);
  const Value gain = channels.spread("gamma", gamma);
  const Value shift = channels.spread("beta", beta);
  const Value old_mean = channels.spread("the moving mean", moving_mean);
  const Value old_variance = channels.spread("the moving variance", moving_variance);
  const double epsilon = attrs.get_float("epsilon", kBatchNormEpsilon);
  if (!attrs.get_bool("is_training", false)) {
    const Value factor = gain * apply("Rsqrt", old_variance + epsilon);
    return {(x - old_mean) * factor + shift};
  }

  const Moments moments(x, channels.other_axes());
  const Value scale = apply("Rsqrt", moments.variance + epsilon);
  const double momentum = attrs.get_float("momentum", kBatchNormMomentum);
  const auto moved = [&](Value old, Value batch, double correction) {
    const Value kept = old * (1 - momentum);
    return kept + channels.flat(batch) * (momentum * correction);
  };
  const double count = count_over(x, channels.other_axes());
  const double unbiased = count > 1 ? count / (count - 1) : 1;
  return {moments.centred * (gain * scale) + shift, moved(moving_mean, moments.mean, 1),
          moved(moving_variance, moments.variance, unbiased), channels.flat(moments.mean),
          channels.flat(scale)};
}

Values batch_norm_grad(Graph, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 5, 6);  // A library's reserve space may follow, and is not needed.
  const Value dy = operands[0];
  const Value x = operands[1];
  expect_shape("dy", dy, x.shape());
  const Channels channels(attrs, x);
  const Value gamma = channels.spread("gamma", operands[2]);
  const Value mean = channels.spread("the mean", operands[3]);
  const Value spread = channels.spread("the scale or variance", operands[4]);

  const bool training = attrs.get_bool("is_training", false);
  const Value scale =
      training ? spread : apply("Rsqrt", spread + attrs.get_float("epsilon", kBatchNormEpsilon));
  const Value normalised = (x - mean) * scale;
  const Value dbeta = sum_keeping(dy, channels.other_axes());
  const Value dgamma = sum_keeping(dy * normalised, channels.other_axes());
  const double count = count_over(x, channels.other_axes());
  const Value gradient =
      training ? through_statistics(dy, normalised, dbeta / count, dgamma / count) : dy;
  return {gradient * (gamma * scale), channels.flat(dgamma), channels.flat(dbeta)};
}

Value bias_add(AttrsView attrs, Value x, Value bias) {
  return x + Channels(attrs, x).spread("the bias", bias);
}

Value bias_add_grad(AttrsView attrs, Value dy) {
  return sum_dropping(dy, Channels(attrs, dy).other_axes());
}

}  // namespace

void register_normalisations(const Registry& registry) {
  const std::vector<std::string_view> layer = {"begin_norm_axis", "begin_params_axis", "epsilon"};
  define<layer_norm>(registry, {.name = "LayerNorm",
                                .summary = "(x, gamma, beta) -> (y, mean, variance)",
                                .attributes = layer,
                                .typed_like = {0, 1, 1}});
  define<layer_norm_grad>(registry,
                          {.name = "LayerNormGrad",
                           .summary = "(x, dy, variance, mean, gamma) -> (dx, dgamma, dbeta)",
                           .attributes = layer,
                           .typed_like = {0, 4, 4}});
  define<batch_norm>(registry,
                     {.name = "BatchNorm",
                      .summary = "(x, gamma, beta, mean, variance) -> y; in training also the new "
                                 "moving statistics, and the batch's mean and scale",
                      .attributes = {"is_training", "momentum", "epsilon", "format"},
                      .typed_like = {0, 3, 4, 1, 1}});
  define<batch_norm_grad>(registry,
                          {.name = "BatchNormGrad",
                           .summary = "(dy, x, gamma, mean, scale) -> (dx, dgamma, dbeta)",
                           .attributes = {"is_training", "epsilon", "format"},
                           .typed_like = {1, 2, 2}});
  define<bias_add>(
      registry,
      {"BiasAdd", "(x, bias): x + bias along the channels", {"format"}, Precision::AsGiven});
  define<bias_add_grad>(
      registry,
      {"BiasAddGrad", "(dy): the gradient of BiasAdd's bias", {"format"}, Precision::AsGiven});
}

}  // namespace fusewright::operators
