#include "nn/statistics.hpp"

namespace fusewright::operators {
namespace {

// If the squares add up to more than `large`, or overflow, one of them is still a normal number
// after shrinking.
Value shrink_factor(Value x, const Ints& axes) {
  const bool is_double = x.dtype() == DType::Float64;
  const double large = is_double ? 0x1p1000 : 0x1p120;
  const Value is_large = apply("Less", large, sum_keeping(x * x, axes));
  const Value tiny = scalar_like(x, is_double ? 0x1p-540 : 0x1p-76);
  return select(is_large, tiny, scalar_like(x, 1));
}

Value first_of_each_row(Value x, const Ints& axes) {
  if (x.hinted_type().elements() == 0) return scalar_like(x, 0);
  Extents shape = x.extents();
  for (const int64_t axis : axes) shape[axis] = 1;
  return x.graph().add("Slice", {x}, {{"starts", Ints(x.rank())}, {"shape", shape}});
}

Value degrees_of_freedom(Value x, const Ints& axes, double correction) {
  const Value count = count_over(x, axes);
  return correction == 0 ? count : apply("Max", count - correction, 0);
}

}  // namespace

MeanSquare::MeanSquare(Value x, Value bound, const Ints& axes, Value divisor)
    : shrink_(shrink_factor(bound, axes)) {
  const Value shrunk = x * shrink_;
  scaled_ = sum_keeping(shrunk * shrunk, axes) / divisor;
}

Value MeanSquare::inverse_root(double epsilon) const {
  return apply("Rsqrt", scaled_ + shrink_ * epsilon * shrink_) * shrink_;
}

Moments::Moments(Value x, const Ints& axes, double correction)
    : origin_(first_of_each_row(x, axes)),
      shifted_(x - origin_),
      offset_(mean_keeping(shifted_, axes)),
      centred_(shifted_ - offset_),
      variance_(centred_, shifted_, axes, degrees_of_freedom(x, axes, correction)) {}

Value through_statistics(Value gradient, Value standardised, Value gradient_mean,
                         Value product_mean) {
  const Value centred = gradient - gradient_mean;
  return centred - standardised * product_mean;
}

Value through_statistics(Value gradient, Value standardised, const Ints& axes) {
  const Value gradient_mean = mean_keeping(gradient, axes);
  const Value product_mean = mean_keeping(gradient * standardised, axes);
  return through_statistics(gradient, standardised, gradient_mean, product_mean);
}

Value unbiased(Value variance, Value count) {
  return variance * (count / apply("Max", count - 1, 1));
}

Value blend(Value old, Value batch, double weight) {
  const Value kept = old * (1 - weight);
  return kept + batch * weight;
}

LayerAxes::LayerAxes(AttrsView attrs, Value x, Value gamma) : statistics_shape(x.extents()) {
  normalised = axis_range(checked_axis(attrs.get_int("begin_norm_axis", -1), x.rank()), x.rank());
  for (const int64_t axis : normalised) statistics_shape[axis] = 1;
  const int64_t first_parameter = checked_axis(attrs.get_int("begin_params_axis", -1), x.rank());
  shared = axis_range(0, first_parameter);
  expect_shape("gamma", gamma, extents_from(x, first_parameter));
}

}  // namespace fusewright::operators
