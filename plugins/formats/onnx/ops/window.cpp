#include <algorithm>
#include <cmath>

#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

// Far above any real window, and small enough that products of two cannot overflow.
constexpr int64_t kLargestSetting = int64_t{1} << 30;
// Up to this size, a window costs little even if most of it lies in the padding.
constexpr int64_t kWidestPlainWindow = 16;

Ints bounded(Ints list, int64_t count, int64_t least, const char* name) {
  expect_count(list.size(), count, name);
  for (const int64_t entry : list)
    if (entry < least || entry > kLargestSetting) fail("'", name, "' is out of range: ", list);
  return list;
}

Ints setting(Call& call, const char* name, int64_t count, int64_t least) {
  const Ints given = call.get_ints(name, {});
  return bounded(given.empty() ? Ints(count, least) : given, count, least, name);
}

// How a window moves over the axes after the batch and the channels.
struct Sliding {
  Sliding(Call& call, Value x, const Ints& kernel_shape) : rank(x.rank() - 2) {
    expect_rank(x, 3);
    extents.assign(x.dims().begin() + 2, x.dims().end());
    kernel = bounded(kernel_shape, rank, 1, "kernel_shape");
    strides = setting(call, "strides", rank, 1);
    dilations = setting(call, "dilations", rank, 1);
    const Ints pads = setting(call, "pads", 2 * rank, 0);
    low.assign(pads.begin(), pads.begin() + rank);
    high.assign(pads.begin() + rank, pads.end());
    auto_pad = call.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
    if (auto_pad == "VALID") low = high = Ints(rank, 0);
  }

  int64_t span(int64_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  bool same() const { return auto_pad.starts_with("SAME"); }

  void share_padding(int64_t axis, int64_t total) {
    const int64_t positive = std::max<int64_t>(total, 0);
    low[axis] = auto_pad == "SAME_UPPER" ? positive / 2 : positive - positive / 2;
    high[axis] = total - low[axis];
  }

  void apply_auto_pad() {
    for (int64_t axis = 0; same() && axis < rank; ++axis) {
      const int64_t last_start = (ceil_div(extents[axis], strides[axis]) - 1) * strides[axis];
      share_padding(axis, std::max<int64_t>(last_start - extents[axis] + span(axis), 0));
    }
  }

  int64_t rank;
  Ints extents, kernel, strides, dilations, low, high;
  std::string_view auto_pad;
};

Sliding sliding_of_weights(Call& call, Value x, Value weights) {
  expect_rank(x, 3);
  expect_rank(weights, x.rank(), x.rank());
  const Ints kernel(weights.dims().begin() + 2, weights.dims().end());
  if (call.get_ints("kernel_shape", kernel) != kernel)
    fail("'kernel_shape' disagrees with weights of the shape ", weights.shape());
  return {call, x, kernel};
}

Value convolve(Call& call, Value x, Value weights) {
  Sliding sliding = sliding_of_weights(call, x, weights);
  sliding.apply_auto_pad();
  return call.graph().add("Conv", {x, weights},
                          {{"strides", sliding.strides},
                           {"dilations", sliding.dilations},
                           {"low", sliding.low},
                           {"high", sliding.high},
                           {"groups", call.get_int("group", 1)}});
}

Value add_channel_bias(Value y, Value bias) {
  if (!bias) return y;
  expect_count(bias.elements(), y.dims()[1], "B");
  return y + along(bias, 1, y.rank());
}

Results convolution(Call& call) {
  return add_channel_bias(convolve(call, call.input(0), call.input(1)), call.optional_input(2));
}

Results integer_convolution(Call& call) {
  Values operands{cast(call.input(0), DType::Int32), cast(call.input(1), DType::Int32)};
  for (size_t i = 0; i < operands.size(); ++i) {
    expect_rank(operands[i], 3);
    const Value zero = call.optional_input(2 + i);
    if (!zero) continue;
    if (zero.elements() != 1)
      expect_count(zero.elements(), operands[1].dims()[0] * i, "zero_point");
    operands[i] = operands[i] - along(cast(zero, DType::Int32), 0, operands[i].rank());
  }
  return convolve(call, operands[0], operands[1]);
}

// [C, M / groups, kernel...] becomes [M, C / groups, kernel...], with the kernel reversed.
Value transposed_weights(Value weights, int64_t groups) {
  const Shape shape = weights.shape();
  if (groups < 1 || shape[0] % groups != 0)
    fail(shape[0], " channels do not split into ", groups, " groups");
  const auto kernel = std::span(shape).subspan(2);
  const Value grouped =
      reshape(weights, joined(Shape{groups, shape[0] / groups, shape[1]}, kernel));
  const Shape swapped = joined(Shape{checked_mul(groups, shape[1]), shape[0] / groups}, kernel);
  Ints starts(shape.size(), 0);
  Ints steps(shape.size(), 1);
  for (size_t axis = 2; axis < shape.size(); ++axis) {
    starts[axis] = shape[axis] - 1;
    steps[axis] = -1;
  }
  return slice(reshape(move_axis(grouped, 1, 2), swapped), starts, steps, swapped);
}

Results transposed_convolution(Call& call) {
  const Value x = call.input(0);
  Sliding sliding = sliding_of_weights(call, x, call.input(1));
  const Ints extra = setting(call, "output_padding", sliding.rank, 0);
  Ints wanted = call.get_ints("output_shape", {});
  if (std::ssize(wanted) == x.rank()) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty()) wanted = bounded(wanted, sliding.rank, 0, "output_shape");

  Ints low(sliding.rank);
  Ints high(sliding.rank);
  for (int64_t axis = 0; axis < sliding.rank; ++axis) {
    const int64_t stretched = checked_mul(sliding.extents[axis], sliding.strides[axis]);
    const int64_t full =
        checked_add(stretched, sliding.span(axis) - sliding.strides[axis] + extra[axis]);
    if (!wanted.empty() || sliding.same())
      sliding.share_padding(axis, full - (wanted.empty() ? stretched : wanted[axis]));
    low[axis] = sliding.span(axis) - 1 - sliding.low[axis];
    high[axis] = sliding.span(axis) - 1 - sliding.high[axis] + extra[axis];
  }
  const int64_t groups = call.get_int("group", 1);
  const Value y = call.graph().add("Conv", {x, transposed_weights(call.input(1), groups)},
                                   {{"input_dilations", sliding.strides},
                                    {"dilations", sliding.dilations},
                                    {"low", low},
                                    {"high", high},
                                    {"groups", groups}});
  return add_channel_bias(y, call.optional_input(2));
}

class Pooling {
public:
  Pooling(Call& call, Value x) : sliding_(call, x, call.get_ints("kernel_shape")) {
    sliding_.apply_auto_pad();
    const bool round_up =
        call.flag("ceil_mode") && !sliding_.same() && sliding_.auto_pad != "VALID";
    for (int64_t axis = 0; axis < sliding_.rank; ++axis) {
      const int64_t stride = sliding_.strides[axis];
      const int64_t data_end = checked_add(sliding_.low[axis], sliding_.extents[axis]);
      const int64_t slack = checked_add(data_end, sliding_.high[axis]) - sliding_.span(axis);
      int64_t last = round_up ? ceil_div(slack, stride) : -ceil_div(-slack, stride);
      // A window may not start in the padding at the end.
      if (round_up && last * stride >= data_end) --last;
      positions_.push_back(std::max<int64_t>(last + 1, 0));
    }
  }

  // [N, C, positions..., taps...]. Along an axis where the window is far wider than the image, the
  // taps are the image's elements, and those that a window does not cover are `fill`.
  Value windows(Value x, Value fill) const {
    Ints low(x.rank(), 0);
    Ints high(x.rank(), 0);
    Ints sizes = sliding_.kernel;
    Ints dilations = sliding_.dilations;
    for (int64_t axis = 0; axis < sliding_.rank; ++axis) {
      if (is_wide(axis)) {
        sizes[axis] = sliding_.extents[axis];
        dilations[axis] = 1;
        continue;
      }
      const int64_t reach = (positions_[axis] - 1) * sliding_.strides[axis] + sliding_.span(axis);
      low[2 + axis] = sliding_.low[axis];
      high[2 + axis] = std::max<int64_t>(reach - sliding_.low[axis] - sliding_.extents[axis], 0);
    }
    Value taps =
        x.graph().add("Window", {pad(x, fill, low, high)},
                      {{"sizes", sizes}, {"strides", sliding_.strides}, {"dilations", dilations}});
    for (int64_t axis = 0; axis < sliding_.rank; ++axis) {
      taps = is_wide(axis) ? select(covers(x.graph(), axis), taps, fill)
                           : slice_axis(taps, 2 + axis, 0, positions_[axis]);
    }
    return taps;
  }

  Value combine(const char* kind, Value windows) const {
    return reduce(kind, windows, count_from(2 + sliding_.rank, windows.rank()), false);
  }

  // How many elements each of the `sums` is over. Room added by ceil_mode never counts.
  Value divisors(Value sums, bool count_padding) const {
    Value product = scalar_like(sums, 1);
    double uniform = 1;
    bool varies = false;
    for (int64_t axis = 0; axis < sliding_.rank; ++axis) {
      const std::vector<double> counts = counts_along(axis, sums.dims()[2 + axis], count_padding);
      if (std::ranges::adjacent_find(counts, std::not_equal_to()) == counts.end()) {
        uniform *= counts.empty() ? 1 : counts[0];
        continue;
      }
      const Value factor =
          along(float_list(sums.graph(), counts, sums.dtype()), axis, sliding_.rank);
      product = std::exchange(varies, true) ? product * factor : factor;
    }
    if (!varies) return scalar_like(sums, uniform);
    return uniform == 1 ? product : product * uniform;
  }

private:
  bool is_wide(int64_t axis) const {
    return sliding_.kernel[axis] > kWidestPlainWindow && sliding_.extents[axis] > 0 &&
           sliding_.kernel[axis] > sliding_.extents[axis];
  }

  // For each position and each element of the axis, whether the window has a tap there.
  Value covers(Graph graph, int64_t axis) const {
    const int64_t rank = 2 * sliding_.rank;
    const Value start = iota(graph, positions_[axis]) * sliding_.strides[axis] - sliding_.low[axis];
    const Value element = along(iota(graph, sliding_.extents[axis]), sliding_.rank + axis, rank);
    const Value offset = element - along(start, axis, rank);
    const Value after_start = apply("LessEqual", 0.0, offset);
    const Value inside = apply("And", after_start, apply("Less", offset, sliding_.span(axis)));
    if (sliding_.dilations[axis] == 1) return inside;
    return apply("And", inside,
                 apply("Equal", apply("Rem", offset, sliding_.dilations[axis]), 0.0));
  }

  std::vector<double> counts_along(int64_t axis, int64_t positions, bool count_padding) const {
    if (positions > kLargestSetting / 64) fail("a pooled axis of ", positions, " is too large");
    const int64_t begin = count_padding ? -sliding_.low[axis] : 0;
    const int64_t end = sliding_.extents[axis] + (count_padding ? sliding_.high[axis] : 0);
    std::vector<double> counts(positions);
    for (int64_t i = 0; i < positions; ++i) {
      const int64_t start = i * sliding_.strides[axis] - sliding_.low[axis];
      const auto taps_before = [&](int64_t limit) {
        const int64_t taps = ceil_div(limit - start, sliding_.dilations[axis]);
        return std::clamp<int64_t>(taps, 0, sliding_.kernel[axis]);
      };
      counts[i] = static_cast<double>(taps_before(end) - taps_before(begin));
    }
    return counts;
  }

  Sliding sliding_;
  Ints positions_;
};

Results average_pool(Call& call) {
  const Value x = widened(call.float_input(0));
  const Pooling pooling(call, x);
  const Value sums = pooling.combine("sum", pooling.windows(x, scalar_like(x, 0)));
  return cast(sums / pooling.divisors(sums, call.flag("count_include_pad")), call.input(0).dtype());
}

// From flat row-major positions in x to ones whose spatial axes are in column-major order.
Value to_column_major(Value positions, Value x) {
  const int64_t plane = element_count(x.dims().subspan(2));
  Value within;
  for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
    const Value coordinate = apply("Rem", positions, x.dims()[axis]);
    within = within ? within * x.dims()[axis] + coordinate : coordinate;
    positions = positions / x.dims()[axis];
  }
  return positions * plane + within;
}

Results max_pool(Call& call) {
  const Value x = call.input(0);
  const bool column_major = call.flag("storage_order");
  const Pooling pooling(call, x);
  // An integer type saturates to its lowest value.
  const Value windows = pooling.windows(x, scalar_like(x, -HUGE_VAL));
  const Value peaks = pooling.combine("max", windows);
  if (!call.wants_output(1)) return peaks;

  const Value nowhere = int_constant(call.graph(), x.elements());
  const Value positions =
      pooling.windows(reshape(iota(call.graph(), x.elements()), x.shape()), nowhere);
  const Value spread = reshape(peaks, joined(peaks.dims(), Shape(x.rank() - 2, 1)));
  const Value equal = apply("Equal", windows, spread);
  const Value is_peak = apply("Or", equal, is_nan(windows));
  const Value first = pooling.combine("min", select(is_peak, positions, nowhere));
  return Values{peaks, column_major ? to_column_major(first, x) : first};
}

// The p-norm of x, where `sum` adds up the powers.
template <class Sum>
Value p_norm(Call& call, const Sum& sum) {
  const Value x = widened(call.float_input(0));
  const auto p = static_cast<double>(call.get_int("p", 2));
  if (p < 1) fail("p must be at least 1, not ", p);
  const Value total = sum(p == 2 ? x * x : apply("Pow", apply("Abs", x), p));
  return cast(p == 2 ? apply("Sqrt", total) : apply("Pow", total, 1 / p), call.input(0).dtype());
}

Results lp_pool(Call& call) {
  return p_norm(call, [&](Value powers) {
    const Pooling pooling(call, powers);
    return pooling.combine("sum", pooling.windows(powers, scalar_like(powers, 0)));
  });
}

Value over_space(const char* kind, Value x) {
  expect_rank(x, 2);
  return reduce(kind, x, count_from(2, x.rank()), true);
}

Results global_average_pool(Call& call) {
  const Value x = call.float_input(0);
  const Value sums = over_space("sum", widened(x));
  return cast(sums / checked_product(x.dims().subspan(2)), x.dtype());
}

Results global_max_pool(Call& call) { return over_space("max", call.input(0)); }

Results global_lp_pool(Call& call) {
  return p_norm(call, [](Value powers) { return over_space("sum", powers); });
}

}  // namespace

Family window_family() {
  return {"Convolution and pooling",
          {
              {"AveragePool", 1, average_pool},
              {"Conv", 1, convolution},
              {"ConvInteger", 10, integer_convolution},
              {"ConvTranspose", 1, transposed_convolution},
              {"GlobalAveragePool", 1, global_average_pool},
              {"GlobalLpPool", 2, global_lp_pool},
              {"GlobalMaxPool", 1, global_max_pool},
              {"LpPool", 2, lp_pool},
              {"MaxPool", 1, max_pool},
          }};
}

}  // namespace fusewright::onnx
