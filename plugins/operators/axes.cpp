#include "axes.hpp"

#include <algorithm>

namespace fusewright::operators {

Ints axis_range(int64_t first, int64_t last) {
  Ints axes;
  for (int64_t axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

int64_t checked_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Ints checked_axes(const Ints& axes, int64_t rank) {
  if (axes.empty()) return axis_range(0, rank);
  Ints checked = axes;
  for (int64_t& axis : checked) axis = checked_axis(axis, rank);
  std::ranges::sort(checked);
  if (std::ranges::adjacent_find(checked) != checked.end())
    fail("the axes ", axes, " name one axis twice");
  return checked;
}

Value count_over(Value x, const Ints& axes) {
  Extent count = 1;
  for (const int64_t axis : axes) count *= x.extent(axis);
  return extent_like(x, count);
}

Extents extents_from(Value x, int64_t first) {
  const Extents all = x.extents();
  return {all.begin() + first, all.end()};
}

Value without_axes(Value x, const Ints& axes) {
  Extents shape = x.extents();
  for (size_t i = axes.size(); i-- > 0;) shape.erase(shape.begin() + axes[i]);
  return reshape(x, shape);
}

void expect_shape(const char* what, Value x, const Extents& shape) {
  if (!holds_equal(x.extents(), shape))
    fail(what, " must have the shape ", hints_of(shape), ", not ", hints_of(x.extents()));
}

void expect_image(const char* what, const Extents& shape) {
  if (shape.size() != 4) fail(what, " must have rank 4, not the shape ", hints_of(shape));
}

Channels::Channels(AttrsView attrs, Value x) {
  const std::string format = attrs.get_string("format", "NCHW");
  if (format != "NCHW" && format != "NHWC")
    fail("attribute 'format' must be NCHW or NHWC, not '", format, "'");
  if (x.rank() < 2) fail("a tensor with channels has rank 2 or more, unlike ", x.hinted_type());

  const int64_t axis = format == "NHWC" ? x.rank() - 1 : 1;
  count_ = x.extent(axis);
  spread_shape_.assign(x.rank() - axis, 1);
  spread_shape_.front() = count_;
  other_axes_ = axis_range(0, x.rank());
  std::erase(other_axes_, axis);
}

Value Channels::spread(const char* what, Value vector) const {
  expect_shape(what, vector, {count_});
  return reshape(vector, spread_shape_);
}

}  // namespace fusewright::operators
