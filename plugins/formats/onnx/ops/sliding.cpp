#include "ops/sliding.hpp"

#include <cmath>

namespace fusewright::onnx {
namespace {

// Far above any real window, and small enough that products of two cannot overflow.
constexpr int64_t kLargestSetting = int64_t{1} << 30;

Extents image_axes(Value x) {
  expect_rank(x, 3);
  return extents_between(x, 2);
}

bool is_finite(const Tensor& weights) {
  for (int64_t i = 0; i < weights.elements(); ++i) {
    if (!std::isfinite(weights.get_float(i))) return false;
  }
  return true;
}

// A wide dilation on a small image leaves outer taps that meet only padding. With finite weights
// they add nothing, so they go, and their padding with them.
Value without_idle_taps(Value weights, Sliding& sliding) {
  if (!weights.constant() || !is_float(weights.dtype())) return weights;
  Sliding kept = sliding;
  Ints starts(weights.rank());
  Shape shape = weights.shape();
  for (int64_t axis = 0; axis < sliding.rank; ++axis) {
    if (!all_numbers(Extents{sliding.extents[axis], sliding.low[axis], sliding.high[axis]}))
      continue;
    const int64_t low = sliding.low[axis].hint();
    const int64_t end = checked_add(low, sliding.extents[axis].hint());
    const int64_t slack = checked_add(end, sliding.high[axis].hint() - sliding.span(axis));
    const int64_t dilation = sliding.dilations[axis];
    if (slack < 0 || end == low) continue;
    const int64_t last_start = slack - slack % sliding.strides[axis];
    const int64_t first = ceil_div(std::max<int64_t>(low - last_start, 0), dilation);
    const int64_t last = std::min((end - 1) / dilation, sliding.kernel[axis] - 1);
    if (first > last) continue;
    starts[2 + axis] = first;
    shape[2 + axis] = kept.kernel[axis] = last - first + 1;
    kept.low[axis] -= first * dilation;
    kept.high[axis] -= (sliding.kernel[axis] - 1 - last) * dilation;
  }
  if (shape == weights.shape() || !is_finite(weights.constant())) return weights;
  sliding = kept;
  return slice(weights, starts, Ints(shape.size(), 1), shape);
}

}  // namespace

Ints bounded_setting(Ints list, int64_t count, int64_t least, const char* name) {
  expect_count(list.size(), count, name);
  for (const int64_t entry : list)
    if (entry < least || entry > kLargestSetting) fail("'", name, "' is out of range: ", list);
  return list;
}

Ints window_setting(Call& call, const char* name, int64_t count, int64_t least) {
  const Ints given = call.get_ints(name, {});
  return bounded_setting(given.empty() ? Ints(count, least) : given, count, least, name);
}

Sliding::Sliding(Call& call, Value x, const Ints& kernel_shape)
    : Sliding(call, image_axes(x), kernel_shape) {}

Sliding::Sliding(Call& call, Extents image, const Ints& kernel_shape)
    : rank(std::ssize(image)), extents(std::move(image)) {
  kernel = bounded_setting(kernel_shape, rank, 1, "kernel_shape");
  strides = window_setting(call, "strides", rank, 1);
  dilations = window_setting(call, "dilations", rank, 1);
  const Ints pads = window_setting(call, "pads", 2 * rank, 0);
  low.assign(pads.begin(), pads.begin() + rank);
  high.assign(pads.begin() + rank, pads.end());
  auto_pad = call.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
  if (auto_pad == "VALID") low = high = Extents(rank);
}

void Sliding::share_padding(int64_t axis, Extent total) {
  const Extent positive = holds(total >= 0) ? total : 0;
  const Extent half = floor_div(positive, 2);
  low[axis] = auto_pad == "SAME_UPPER" ? half : positive - half;
  high[axis] = total - low[axis];
}

void Sliding::apply_auto_pad() {
  for (int64_t axis = 0; same() && axis < rank; ++axis) {
    const Extent after_last_start = floor_mod(extents[axis] - 1, strides[axis]);
    share_padding(axis, max(span(axis) - 1 - after_last_start, 0));
  }
}

Extents Sliding::positions() const {
  Extents counts(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Extent slack = checked_add(extents[axis], low[axis] + high[axis] - span(axis));
    if (!holds(slack >= 0))
      fail("a window of ", kernel, " does not fit an image of ", hints_of(extents));
    counts[axis] = floor_div(slack, strides[axis]) + 1;
  }
  return counts;
}

Value Sliding::padded_pixels(Graph graph, int64_t axis) const {
  const Value taps = iota(graph, kernel[axis]) * dilations[axis];
  const Value starts = iota(graph, positions()[axis]) * strides[axis];
  return along(taps, axis, 2 * rank) + along(starts, rank + axis, 2 * rank);
}

Sliding sliding_of_weights(Call& call, Value x, Value weights) {
  expect_rank(x, 3);
  expect_rank(weights, x.rank(), x.rank());
  const Ints kernel = pin_all(extents_between(weights, 2));
  if (call.get_ints("kernel_shape", kernel) != kernel)
    fail("'kernel_shape' disagrees with weights of the shape ", hints_of(weights.extents()));
  return {call, x, kernel};
}

Value convolve(Call& call, Value x, Value weights) {
  Sliding sliding = sliding_of_weights(call, x, weights);
  sliding.apply_auto_pad();
  weights = without_idle_taps(weights, sliding);
  return call.graph().add("Conv", {x, weights},
                          {{"strides", sliding.strides},
                           {"dilations", sliding.dilations},
                           {"low", sliding.low},
                           {"high", sliding.high},
                           {"groups", call.get_int("group", 1)}});
}

Value add_channel_bias(Value y, Value bias) {
  if (!bias) return y;
  expect_count(bias.elements(), y.extent(1).pin(), "B");
  return y + along(bias, 1, y.rank());
}

}  // namespace fusewright::onnx
