// Axes, channels and sums, as several recipes need them.
#pragma once

#include <fusewright/build.hpp>

namespace fusewright::operators {

// first, first + 1, ..., last - 1.
Ints axis_range(int64_t first, int64_t last);
// An axis that may count from the end, checked and made non-negative.
int64_t checked_axis(int64_t axis, int64_t rank);
// Sorted and non-negative. An empty list means every axis.
Ints checked_axes(const Ints& axes, int64_t rank);
// The number of elements that a reduction over `axes` combines into one, in x's type.
Value count_over(Value x, const Ints& axes);

inline Value sum_keeping(Value x, const Ints& axes) { return reduce("sum", x, axes, true); }
inline Value sum_dropping(Value x, const Ints& axes) { return reduce("sum", x, axes, false); }
inline Value mean_keeping(Value x, const Ints& axes) {
  return sum_keeping(x, axes) / count_over(x, axes);
}
// The extents of x's axes from `first` on.
Extents extents_from(Value x, int64_t first);
// Drops sorted axes of length 1.
Value without_axes(Value x, const Ints& axes);

void expect_shape(const char* what, Value x, const Extents& shape);
void expect_image(const char* what, const Extents& shape);

// The channel axis of a tensor: the last if the attribute `format` is NHWC, and axis 1 if NCHW.
class Channels {
public:
  Channels(AttrsView attrs, Value x);
  // Axis 1.
  explicit Channels(Value x) : Channels(Attrs(), x) {}

  Extent count() const { return count_; }
  const Ints& other_axes() const { return other_axes_; }
  // Checks that `vector` has one element for each channel, and lines it up with the channel axis.
  Value spread(const char* what, Value vector) const;
  // The inverse of spread.
  Value flat(Value spread) const { return reshape(spread, {count_}); }

private:
  Extent count_ = 0;
  Extents spread_shape_;
  Ints other_axes_;
};

}  // namespace fusewright::operators
