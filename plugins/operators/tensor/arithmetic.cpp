// Small arithmetic operators, sums and means.
#include <cstdint>

#include "axes.hpp"
#include "define.hpp"

namespace fusewright::operators {
namespace {

Values add_n(Graph, const Values& operands, AttrsView) {
  expect_operands(operands, 1, SIZE_MAX);
  Value total = operands.front();
  for (size_t i = 1; i < operands.size(); ++i) total = total + operands[i];
  return {total};
}

Value square(AttrsView, Value x) { return x * x; }

Value squared_difference(AttrsView attrs, Value x, Value y) { return square(attrs, x - y); }

Value fused_mul_add(AttrsView, Value x, Value y, Value z) { return x * y + z; }

// Counted in integers, since a float32 stops counting at 2^24.
Value equal_count(AttrsView, Value x, Value y) {
  expect_shape("y", y, x.extents());
  const Value matches = cast(apply("Equal", x, y), DType::Int64);
  return cast(sum_dropping(matches, axis_range(0, x.rank())), x.dtype());
}

Ints chosen_axes(AttrsView attrs, Value x) {
  return checked_axes(attrs.get_ints("axis", {}), x.rank());
}

Value reduce_mean(AttrsView attrs, Value x) {
  const Ints axes = chosen_axes(attrs, x);
  return reduce("sum", x, axes, attrs.get_bool("keep_dims", false)) / count_over(x, axes);
}

Value square_sum(AttrsView attrs, Value x) { return sum_dropping(x * x, chosen_axes(attrs, x)); }

Values square_sum_all(AttrsView attrs, Value x, Value y) {
  return {square_sum(attrs, x), square_sum(attrs, y)};
}

Value segment_sum(AttrsView attrs, Value x, Value ids) {
  if (ids.rank() > x.rank())
    fail("the ids ", ids.hinted_type(), " have more axes than ", x.hinted_type());
  Extents shape = extents_from(x, ids.rank());
  shape.insert(shape.begin(), attrs.get_extent("num_segments"));
  const Value zeros = broadcast(scalar_like(x, 0), shape);
  return x.graph().add("Scatter", {zeros, ids, x}, {{"kind", "sum"}});
}

// The gradient of broadcasting `operand` to the shape of `gradient`.
Value unbroadcast(Value gradient, Value operand) {
  const int64_t added = gradient.rank() - operand.rank();
  Ints axes;
  for (int64_t axis = 0; axis < gradient.rank(); ++axis) {
    const Extent extent = axis < added ? 1 : operand.extent(axis - added);
    if (extent != gradient.extent(axis)) axes.push_back(axis);
  }
  return reshape(axes.empty() ? gradient : sum_dropping(gradient, axes), operand.extents());
}

// A tie goes to x.
template <bool IsMaximum>
Values extreme_grad(AttrsView attrs, Value x, Value y, Value dout) {
  if (!attrs.get_bool("grad_x", true) && !attrs.get_bool("grad_y", true))
    fail("grad_x and grad_y are both false, so there is nothing to compute");
  const Value x_wins = IsMaximum ? apply("LessEqual", y, x) : apply("LessEqual", x, y);
  expect_shape("dout", dout, x_wins.extents());
  const Value zero = scalar_like(dout, 0);
  return {unbroadcast(select(x_wins, dout, zero), x), unbroadcast(select(x_wins, zero, dout), y)};
}

}  // namespace

void register_arithmetic(const Registry& registry) {
  using enum Precision;
  define<add_n>(registry, {"AddN", "(x...): the sum, from the left", {}, WidenedIfHalf});
  define<square>(registry, {"Square", "(x): x * x", {}, AsGiven});
  define<squared_difference>(registry,
                             {"SquaredDifference", "(x, y): (x - y) squared", {}, WidenedIfHalf});
  define<fused_mul_add>(registry, {"FusedMulAdd", "(x, y, z): x * y + z", {}, WidenedIfHalf});
  define<equal_count>(registry, {"EqualCount", "(x, y): how many elements are equal", {}, AsGiven});
  define<reduce_mean>(registry,
                      {"ReduceMean", "(x): the mean along the axes", {"axis", "keep_dims"}});
  define<square_sum>(registry, {"SquareSumV1", "(x): the sum of squares along the axes", {"axis"}});
  define<square_sum_all>(
      registry, {"SquareSumAll", "(x, y): the sum of squares of each", {}, Widened, {0, 1}});
  define<segment_sum>(registry, {"UnsortedSegmentSum",
                                 "(x, ids): the sums of the rows that share an id",
                                 {"num_segments"},
                                 WidenedIfHalf});
  define<extreme_grad<true>>(
      registry, {"MaximumGrad", "(x, y, dout) -> (dx, dy)", {"grad_x", "grad_y"}, AsGiven});
  define<extreme_grad<false>>(
      registry, {"MinimumGrad", "(x, y, dout) -> (dx, dy)", {"grad_x", "grad_y"}, AsGiven});
}

}  // namespace fusewright::operators
