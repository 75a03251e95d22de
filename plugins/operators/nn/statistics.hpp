// The statistics of rows, which every normalisation shares. A row is what `axes` span, and each
// statistic keeps those axes.
#pragma once

#include "axes.hpp"

namespace fusewright::operators {

// The mean of the squares of x, held in a form that does not overflow where its root would not.
class MeanSquare {
public:
  // The squares of `bound` add up to at least those of x. Giving what x is computed from saves a
  // pass over the row.
  MeanSquare(Value x, Value bound, const Ints& axes, Value divisor);

  Value value() const { return scaled_ / shrink_ / shrink_; }
  Value root() const { return apply("Sqrt", scaled_) / shrink_; }
  // 1 / sqrt(value + epsilon)
  Value inverse_root(double epsilon) const;

private:
  Value shrink_;  // 1, or a tiny power of two for a row whose squares could overflow.
  Value scaled_;
};

// In two passes, since the mean of the squares less the square of the mean would cancel. The row's
// first element is taken off beforehand, so that a mean's rounding error follows the row's spread
// and not its distance from zero: a constant row has a variance of exactly 0.
class Moments {
public:
  // The variance is divided by the count less `correction`.
  Moments(Value x, const Ints& axes, double correction = 0);

  Value mean() const { return origin_ + offset_; }
  Value centred() const { return centred_; }
  const MeanSquare& variance() const { return variance_; }

private:
  Value origin_;
  Value shifted_;
  Value offset_;
  Value centred_;
  MeanSquare variance_;
};

// The gradient through (x - mean) / deviation, where both statistics depend on x, but for the
// factor 1 / deviation. The means are those of `gradient` and of `gradient * standardised`.
Value through_statistics(Value gradient, Value standardised, Value gradient_mean,
                         Value product_mean);
Value through_statistics(Value gradient, Value standardised, const Ints& axes);

// The estimate of a population's variance from that of `count` samples.
Value unbiased(Value variance, Value count);
// A moving statistic, in which the batch has the given weight.
Value blend(Value old, Value batch, double weight);

// The axes of MindSpore's LayerNorm and of its gradient.
struct LayerAxes {
  LayerAxes(AttrsView attrs, Value x, Value gamma);

  Extents statistics_shape;
  Ints normalised;
  Ints shared;  // The axes along which one gamma serves many elements.
};

constexpr double kLayerNormEpsilon = 1e-12;
constexpr double kUsualEpsilon = 1e-5;

}  // namespace fusewright::operators
