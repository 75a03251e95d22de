#include "families.hpp"

namespace fusewright::operators::nn {
namespace {

double epsilon_of(AttrsView attrs) { return attrs.get_float("epsilon", 1e-5); }

Ints axes_from(Value x, int64_t axis) {
  if (axis < -x.rank() || axis >= x.rank())
    fail("axis ", axis, " is out of range for the shape ", x.shape());
  Ints axes;
  for (int64_t i = axis < 0 ? axis + x.rank() : axis; i < x.rank(); ++i) axes.push_back(i);
  return axes;
}

Value average(Value x, const Ints& axes) {
  const Value sum = reduce("sum", x, axes, true);
  return sum / (sum.elements() == 0 ? 1 : x.elements() / sum.elements());
}

// Two passes, since E[x^2] - E[x]^2 cancels when the mean dwarfs the spread.
struct Moments {
  Moments(Value x, const Ints& axes)
      : mean(average(x, axes)), centred(x - mean), variance(average(centred * centred, axes)) {}

  Value inverse_deviation(AttrsView attrs) const {
    return apply("Rsqrt", variance + epsilon_of(attrs));
  }

  Value mean;
  Value centred;
  Value variance;
};

int64_t channels_of(Value x) {
  if (x.rank() < 2) fail("the shape ", x.shape(), " has no channel axis");
  return x.dims()[1];
}

// A vector, turned so that it broadcasts along axis 1 of x.
Value along_channels(Value vector, Value x) {
  Shape shape(x.rank() - 1, 1);
  shape[0] = channels_of(x);
  return reshape(vector, shape);
}

Value channel_vector(Value operand, Value x, const char* role) {
  expect_shape(operand, {channels_of(x)}, role);
  return cast(working(operand), x.dtype());
}

Value scale_channels(Value x, Value scale, Value shift) {
  const Value scaled = x * along_channels(channel_vector(scale, x, "the scale"), x);
  return scaled + along_channels(channel_vector(shift, x, "the bias"), x);
}

Values layer_normalization(Graph /*graph*/, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 2, 3);
  const Value x = working(operands[0]);
  const Moments moments(x, axes_from(x, attrs.get_int("axis", -1)));
  const Value inverse = moments.inverse_deviation(attrs);
  Value y = moments.centred * inverse;
  y = y * working(operands[1]);
  if (operands.size() == 3) y = y + working(operands[2]);
  expect_shape(y, x.shape(), "with the scale and the bias, the result");
  return {cast(y, operands[0].dtype()), moments.mean, inverse};
}

Values rms_normalization(Graph /*graph*/, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 2, 2);
  const Value x = working(operands[0]);
  const Value mean_square = average(x * x, axes_from(x, attrs.get_int("axis", -1)));
  const Value unit = x * apply("Rsqrt", mean_square + epsilon_of(attrs));
  const Value scale = working(operands[1]);
  const Value y = cast(unit, scale.dtype()) * scale;
  expect_shape(y, x.shape(), "with the scale, the result");
  return {cast(y, operands[1].dtype())};
}

Values instance_normalization(Graph /*graph*/, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 3, 3);
  const Value x = working(operands[0]);
  const Moments moments(x, axes_from(x, 2));
  const Value unit = moments.centred * moments.inverse_deviation(attrs);
  return {cast(scale_channels(unit, operands[1], operands[2]), operands[0].dtype())};
}

Values group_normalization(Graph /*graph*/, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 3, 3);
  const Value x = working(operands[0]);
  const int64_t groups = attrs.get_int("num_groups");
  if (groups < 1 || channels_of(x) % groups != 0)
    fail(channels_of(x), " channels do not split into ", groups, " groups");
  const Shape grouped{x.dims()[0], groups, element_count(x.dims().subspan(1)) / groups};
  const Moments moments(reshape(x, grouped), {2});
  const Value unit = reshape(moments.centred * moments.inverse_deviation(attrs), x.shape());
  return {cast(scale_channels(unit, operands[1], operands[2]), operands[0].dtype())};
}

Values train_batch_normalization(Value x, const Values& operands, AttrsView attrs) {
  Ints axes = axes_from(x, 1);
  axes[0] = 0;
  const Moments moments(x, axes);
  const Value unit = moments.centred * moments.inverse_deviation(attrs);
  const double momentum = attrs.get_float("momentum", 0.9);
  const auto blend = [&](Value running, Value current) {
    const Value kept = channel_vector(running, x, "a running statistic") * momentum;
    return cast(kept + reshape(current, kept.shape()) * (1 - momentum), running.dtype());
  };
  return {cast(scale_channels(unit, operands[1], operands[2]), operands[0].dtype()),
          blend(operands[3], moments.mean), blend(operands[4], moments.variance)};
}

Values batch_normalization(Graph /*graph*/, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 5, 5);
  const Value x = working(operands[0]);
  if (attrs.get_bool("training", false)) return train_batch_normalization(x, operands, attrs);
  const Value scale = channel_vector(operands[1], x, "the scale");
  const Value bias = channel_vector(operands[2], x, "the bias");
  const Value mean = channel_vector(operands[3], x, "the mean");
  const Value variance = channel_vector(operands[4], x, "the variance");
  // Per-channel values only, so that they fold to two constants.
  const Value factor = scale / apply("Sqrt", variance + epsilon_of(attrs));
  return {cast(scale_channels(x, factor, bias - mean * factor), operands[0].dtype())};
}

Values mean_variance_normalization(Graph /*graph*/, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 1, 1);
  const Moments moments(working(operands[0]), attrs.get_ints("axes", {0, 2, 3}));
  const Value deviation = apply("Sqrt", moments.variance) + 1e-9;
  return {cast(moments.centred / deviation, operands[0].dtype())};
}

}  // namespace

void register_normalizations(const Registry& registry) {
  registry.add_operator("BatchNormalization",
                        "(x, scale, bias, mean, variance) {epsilon, training, momentum}: gives y, "
                        "and in training the new mean and variance",
                        batch_normalization);
  registry.add_operator("GroupNormalization",
                        "(x, scale, bias) {num_groups, epsilon}: normalises groups of channels",
                        group_normalization);
  registry.add_operator("InstanceNormalization",
                        "(x, scale, bias) {epsilon}: normalises each channel of each sample",
                        instance_normalization);
  registry.add_operator("LayerNormalization",
                        "(x, scale[, bias]) {axis, epsilon}: gives y, the mean and 1 / deviation",
                        layer_normalization);
  registry.add_operator("MeanVarianceNormalization", "(x) {axes}: (x - mean) / deviation",
                        mean_variance_normalization);
  registry.add_operator("RMSNormalization",
                        "(x, scale) {axis, epsilon}: scale * x / the root of the mean square",
                        rms_normalization);
}

}  // namespace fusewright::operators::nn
