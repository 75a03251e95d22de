// Moments, the normalisations of MindSpore and of ONNX, and biases.
#include "define.hpp"
#include "nn/statistics.hpp"

namespace fusewright::operators {
namespace {

double epsilon_of(AttrsView attrs) { return attrs.get_float("epsilon", kUsualEpsilon); }

Ints axes_from(Value x, int64_t first) {
  return axis_range(checked_axis(first, x.rank()), x.rank());
}

struct Standardised {
  Standardised(Value x, const Ints& axes, double epsilon)
      : moments(x, axes), inverse_deviation(moments.variance().inverse_root(epsilon)) {}

  Value value() const { return moments.centred() * inverse_deviation; }

  Moments moments;
  Value inverse_deviation;
};

Values moments_of(AttrsView attrs, Value x) {
  const Ints axes = checked_axes(attrs.get_ints("axis", {}), x.rank());
  const Moments moments(x, axes, attrs.get_float("correction", 0));
  Values results{moments.mean(), moments.variance().value(), moments.variance().root()};
  if (attrs.get_bool("keep_dims", false)) return results;
  for (Value& result : results) result = without_axes(result, axes);
  return results;
}

Values standardize(AttrsView attrs, Value x) {
  const Standardised unit(x, checked_axes(attrs.get_ints("axis", {}), x.rank()), epsilon_of(attrs));
  return {unit.value(), unit.moments.mean(), unit.inverse_deviation,
          unit.moments.variance().value()};
}

Value mean_variance_normalization(AttrsView attrs, Value x) {
  const Moments moments(x, checked_axes(attrs.get_ints("axes", {0, 2, 3}), x.rank()));
  return moments.centred() / (moments.variance().root() + attrs.get_float("epsilon", 1e-9));
}

Values layer_norm(AttrsView attrs, Value x, Value gamma, Value beta) {
  const LayerAxes axes(attrs, x, gamma);
  expect_shape("beta", beta, gamma.extents());
  const Standardised unit(x, axes.normalised, attrs.get_float("epsilon", kLayerNormEpsilon));
  return {unit.value() * gamma + beta, unit.moments.mean(), unit.moments.variance().value()};
}

Values layer_normalization(Graph, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 2, 3);
  const Value x = operands[0];
  const Standardised unit(x, axes_from(x, attrs.get_int("axis", -1)), epsilon_of(attrs));
  Value y = unit.value() * operands[1];
  if (operands.size() == 3) y = y + operands[2];
  expect_shape("with the scale and the bias, the result", y, x.extents());
  return {y, unit.moments.mean(), unit.inverse_deviation};
}

Value rms_normalization(AttrsView attrs, Value x, Value scale) {
  const Ints axes = axes_from(x, attrs.get_int("axis", -1));
  const Value unit =
      x * MeanSquare(x, x, axes, count_over(x, axes)).inverse_root(epsilon_of(attrs));
  const Value y = cast(unit, scale.dtype()) * scale;
  expect_shape("with the scale, the result", y, x.extents());
  return y;
}

// The parameters are cast, since ONNX lets their type differ from the data's.
Value scale_channels(const Channels& channels, Value x, Value scale, Value bias) {
  const Value scaled = x * channels.spread("the scale", cast(scale, x.dtype()));
  return scaled + channels.spread("the bias", cast(bias, x.dtype()));
}

Value instance_normalization(AttrsView attrs, Value x, Value scale, Value bias) {
  const Standardised unit(x, axes_from(x, 2), epsilon_of(attrs));
  return scale_channels(Channels(x), unit.value(), scale, bias);
}

Value group_normalization(AttrsView attrs, Value x, Value scale, Value bias) {
  const Channels channels(x);
  const int64_t groups = attrs.get_int("num_groups");
  if (groups < 1 || !holds(equal(floor_mod(x.extent(1), groups), 0)))
    fail(x.extent(1).hint(), " channels do not split into ", groups, " groups");
  // Free extents keep their own axes, so that no index is divided by one.
  Extents grouped = extents_from(x, 1);
  grouped[0] = floor_div(grouped[0], groups);
  if (all_numbers(grouped)) grouped = {product_of(grouped)};
  grouped.insert(grouped.begin(), {x.extent(0), groups});
  const Standardised unit(reshape(x, grouped), axis_range(2, std::ssize(grouped)),
                          epsilon_of(attrs));
  return scale_channels(channels, reshape(unit.value(), x.extents()), scale, bias);
}

// What the two batch norms share. Statistics are vectors, with one element for each channel.
struct BatchNorm {
  BatchNorm(const Channels& channels, bool training, double epsilon, const Values& operands) {
    const Value x = operands[0];
    const auto vector = [&](const char* what, size_t index) {
      const Value given = cast(operands[index], x.dtype());
      expect_shape(what, given, {channels.count()});
      return given;
    };
    const Value gain = vector("the scale", 1);
    mean = moving_mean = vector("the mean", 3);
    variance = moving_variance = vector("the variance", 4);
    Value centred;
    if (training) {
      const Standardised unit(x, channels.other_axes(), epsilon);
      centred = unit.moments.centred();
      mean = channels.flat(unit.moments.mean());
      variance = channels.flat(unit.moments.variance().value());
      inverse_deviation = channels.flat(unit.inverse_deviation);
    } else {
      centred = x - channels.spread("the mean", mean);
      inverse_deviation = apply("Rsqrt", variance + epsilon);
    }
    y = scale_channels(channels, centred, gain * inverse_deviation, operands[2]);
  }

  Value y, mean, variance, inverse_deviation, moving_mean, moving_variance;
};

Values batch_norm(Graph, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 5, 5);
  const Channels channels(attrs, operands[0]);
  const bool training = attrs.get_bool("is_training", false);
  const BatchNorm norm(channels, training, epsilon_of(attrs), operands);
  if (!training) return {norm.y};
  const double weight = attrs.get_float("momentum", 0.1);
  const Value variance = unbiased(norm.variance, count_over(operands[0], channels.other_axes()));
  return {norm.y, blend(norm.moving_mean, norm.mean, weight),
          blend(norm.moving_variance, variance, weight), norm.mean, norm.inverse_deviation};
}

// ONNX's momentum is the weight of the past, and its moving variance is biased.
Values batch_normalization(Graph, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 5, 5);
  const bool training = attrs.get_bool("training", false);
  const BatchNorm norm(Channels(operands[0]), training, epsilon_of(attrs), operands);
  if (!training) return {norm.y};
  const double weight = 1 - attrs.get_float("momentum", 0.9);
  return {norm.y, blend(norm.moving_mean, norm.mean, weight),
          blend(norm.moving_variance, norm.variance, weight)};
}

Value bias_add(AttrsView attrs, Value x, Value bias) {
  return x + Channels(attrs, x).spread("the bias", bias);
}

void register_onnx_normalisations(const Registry& registry) {
  define<batch_normalization>(
      registry,
      lenient(
          {.name = "BatchNormalization",
           .summary =
               "(x, scale, bias, mean, variance) -> y; in training also the new mean and variance",
           .attributes = {"epsilon", "training", "momentum"},
           .typed_like = {0, 3, 4}}));
  define<group_normalization>(registry, lenient({"GroupNormalization",
                                                 "(x, scale, bias): normalises groups of channels",
                                                 {"num_groups", "epsilon"}}));
  define<instance_normalization>(
      registry, lenient({"InstanceNormalization",
                         "(x, scale, bias): normalises each channel of each sample",
                         {"epsilon"}}));
  define<layer_normalization>(registry,
                              lenient({.name = "LayerNormalization",
                                       .summary = "(x, scale, [bias]) -> (y, mean, 1 / deviation)",
                                       .attributes = {"axis", "epsilon"},
                                       .typed_like = {0, kUnrounded, kUnrounded}}));
  define<mean_variance_normalization>(registry, lenient({"MeanVarianceNormalization",
                                                         "(x): (x - mean) / (deviation + epsilon)",
                                                         {"axes", "epsilon"}}));
  define<rms_normalization>(
      registry, lenient({.name = "RMSNormalization",
                         .summary = "(x, scale): scale * x / the root of the mean square",
                         .attributes = {"axis", "epsilon"},
                         .typed_like = {1}}));
}

}  // namespace

void register_normalisations(const Registry& registry) {
  register_onnx_normalisations(registry);
  define<moments_of>(
      registry,
      {"Moments", "(x) -> (mean, variance, deviation)", {"axis", "keep_dims", "correction"}});
  define<standardize>(registry, {"Standardize",
                                 "(x) -> ((x - mean) / deviation, mean, 1 / deviation, variance)",
                                 {"axis", "epsilon"}});
  define<layer_norm>(registry, {.name = "LayerNorm",
                                .summary = "(x, gamma, beta) -> (y, mean, variance)",
                                .attributes = {"begin_norm_axis", "begin_params_axis", "epsilon"},
                                .typed_like = {0, 1, 1}});
  define<batch_norm>(registry,
                     {.name = "BatchNorm",
                      .summary = "(x, gamma, beta, mean, variance) -> y; in training also the new "
                                 "moving statistics, and the batch's mean and scale",
                      .attributes = {"is_training", "momentum", "epsilon", "format"},
                      .typed_like = {0, 3, 4, 1, 1}});
  define<bias_add>(
      registry,
      {"BiasAdd", "(x, bias): x + bias along the channels", {"format"}, Precision::AsGiven});
}

}  // namespace fusewright::operators
