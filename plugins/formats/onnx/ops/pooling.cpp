#include <algorithm>
#include <cmath>

#include "ops/sliding.hpp"

namespace fusewright::onnx {
namespace {

// Up to this size, a window costs little even if most of it lies in the padding.
constexpr int64_t kWidestPlainWindow = 16;

class Pooling {
public:
  Pooling(Call& call, Value x) : call_(call), sliding_(call, x, call.get_ints("kernel_shape")) {
    sliding_.apply_auto_pad();
    round_up_ = call.flag("ceil_mode") && !sliding_.same() && sliding_.auto_pad != "VALID";
    for (int64_t axis = 0; axis < sliding_.rank; ++axis) {
      const Extent last = last_position(axis);
      positions_.push_back(holds(last >= 0) ? last + 1 : 0);
    }
  }

  // [N, C, positions..., taps...], sliding along the axes from `first` up to `end`. Along an axis
  // where the window is far wider than the image, the taps are the image's elements, and those that
  // a window does not cover are `fill`.
  Value windows(Value x, Value fill, int64_t first, int64_t end) const {
    Extents low(x.rank());
    Extents high(x.rank());
    Extents sizes(sliding_.rank, 1);
    Ints strides(sliding_.rank, 1);
    Ints dilations(sliding_.rank, 1);
    for (int64_t axis = first; axis < end; ++axis) {
      strides[axis] = sliding_.strides[axis];
      if (is_wide(axis)) {
        sizes[axis] = sliding_.extents[axis];
        continue;
      }
      sizes[axis] = sliding_.kernel[axis];
      dilations[axis] = sliding_.dilations[axis];
      low[2 + axis] = sliding_.low[axis];
      high[2 + axis] = padding_at_end(axis);
    }
    Value taps = x.graph().add("Window", {pad(x, fill, low, high)},
                               {{"sizes", sizes}, {"strides", strides}, {"dilations", dilations}});
    for (int64_t axis = first; axis < end; ++axis) {
      taps = is_wide(axis) ? select(covers(axis), taps, fill)
                           : slice_axis(taps, 2 + axis, 0, positions_[axis]);
    }
    return taps;
  }

  Value windows(Value x, Value fill) const { return windows(x, fill, 0, sliding_.rank); }

  // `fill` changes no result of that kind, so the axes can take turns.
  Value pool(const char* kind, Value x, Value fill) const {
    if (!is_quicker_by_axes()) return combine(kind, windows(x, fill));
    for (int64_t axis = 0; axis < sliding_.rank; ++axis)
      x = combine(kind, windows(x, fill, axis, axis + 1));
    return x;
  }

  Value combine(const char* kind, Value windows) const {
    return reduce(kind, windows, count_from(2 + sliding_.rank, windows.rank()), false);
  }

  // How many elements each of the `sums` is over. Room added by ceil_mode never counts.
  Value divisors(Value sums, bool count_padding) const {
    Value product;
    double uniform = 1;
    for (int64_t axis = 0; axis < sliding_.rank; ++axis) {
      const bool padded = sliding_.low[axis] != 0 || sliding_.high[axis] != 0;
      const bool may_overhang = round_up_ && sliding_.strides[axis] > 1;
      if ((count_padding || !padded) && !may_overhang) {
        uniform *= static_cast<double>(sliding_.kernel[axis]);
        continue;
      }
      const Value counts = cast(counts_along(axis, count_padding), sums.dtype());
      const bool is_fixed = sliding_.extents[axis].number().has_value();
      const Value factor = along(call_.settled(counts, is_fixed), axis, sliding_.rank);
      product = product ? product * factor : factor;
    }
    if (!product) return scalar_like(sums, uniform);
    return uniform == 1 ? product : product * uniform;
  }

private:
  Value number(Extent extent) const { return call_.graph().extent_value(extent); }

  // It counts the terms for each result, and a store and a load between two axes.
  bool is_quicker_by_axes() const {
    double whole = 1;
    double by_axes = 0;
    for (int64_t axis = 0; axis < sliding_.rank; ++axis) {
      const auto taps = static_cast<double>(sliding_.kernel[axis]);
      whole *= taps;
      by_axes = by_axes * static_cast<double>(sliding_.strides[axis]) + taps + 2;
    }
    return by_axes < 0.75 * whole;
  }

  Extent last_position(int64_t axis) const {
    const int64_t stride = sliding_.strides[axis];
    if (sliding_.same()) return floor_div(sliding_.extents[axis] - 1, stride);
    const Extent data_end = checked_add(sliding_.low[axis], sliding_.extents[axis]);
    const int64_t overhang = sliding_.high[axis].pin() - sliding_.span(axis);
    if (!round_up_) return floor_div(data_end + overhang, stride);
    // The last window is dropped if it starts in the padding at the end.
    const Extent last = ceil_div(data_end + overhang, stride);
    if (overhang + stride <= 0) return last;
    const Extent in_data = floor_div(data_end - 1, stride);
    return overhang < 0 ? in_data : max(last - 1, in_data);
  }

  // As far as the last window reaches; for a free extent, as far as it ever may.
  Extent padding_at_end(int64_t axis) const {
    const Extent extent = sliding_.extents[axis];
    if (!extent.number()) return sliding_.high[axis] + (round_up_ ? sliding_.strides[axis] - 1 : 0);
    const Extent reach = (positions_[axis] - 1) * sliding_.strides[axis] + sliding_.span(axis);
    return max(reach - sliding_.low[axis] - extent, 0);
  }

  // Where each window starts.
  Value starts(int64_t axis) const {
    return iota(call_.graph(), positions_[axis]) * sliding_.strides[axis] -
           number(sliding_.low[axis]);
  }

  bool is_wide(int64_t axis) const {
    return sliding_.kernel[axis] > kWidestPlainWindow && sliding_.extents[axis] != 0 &&
           holds(sliding_.kernel[axis] > sliding_.extents[axis]);
  }

  // For each position and each element of the axis, whether the window has a tap there.
  Value covers(int64_t axis) const {
    const int64_t rank = 2 * sliding_.rank;
    const Value element =
        along(iota(call_.graph(), sliding_.extents[axis]), sliding_.rank + axis, rank);
    const Value offset = element - along(starts(axis), axis, rank);
    const Value after_start = apply("LessEqual", 0.0, offset);
    const Value inside = apply("And", after_start, apply("Less", offset, sliding_.span(axis)));
    if (sliding_.dilations[axis] == 1) return inside;
    return apply("And", inside,
                 apply("Equal", apply("Rem", offset, sliding_.dilations[axis]), 0.0));
  }

  Value counts_along(int64_t axis, bool count_padding) const {
    const Value start = starts(axis);
    const int64_t dilation = sliding_.dilations[axis];
    const auto taps_before = [&](Extent limit) {
      const Value taps = apply("Max", number(limit + dilation - 1) - start, 0.0) / dilation;
      return apply("Min", taps, sliding_.kernel[axis]);
    };
    const Value all =
        taps_before(sliding_.extents[axis] + (count_padding ? sliding_.high[axis] : 0));
    return count_padding ? all : all - taps_before(0);
  }

  Call& call_;
  Sliding sliding_;
  bool round_up_ = false;
  Extents positions_;
};

Results average_pool(Call& call) {
  const Value x = widened(call.float_input(0));
  const Pooling pooling(call, x);
  const Value sums = pooling.pool("sum", x, scalar_like(x, 0));
  return cast(sums / pooling.divisors(sums, call.flag("count_include_pad")), call.input(0).dtype());
}

// From flat row-major positions in x to ones whose spatial axes are in column-major order.
Value to_column_major(Value positions, Value x) {
  const Value plane = extent_like(positions, product_of(extents_between(x, 2)));
  Value within;
  for (int64_t axis = x.rank() - 1; axis >= 2; --axis) {
    const Value extent = extent_like(positions, x.extent(axis));
    const Value coordinate = apply("Rem", positions, extent);
    within = within ? within * extent + coordinate : coordinate;
    positions = positions / extent;
  }
  return positions * plane + within;
}

Results max_pool(Call& call) {
  const Value x = call.input(0);
  const bool column_major = call.flag("storage_order");
  const Pooling pooling(call, x);
  // An integer type saturates to its lowest value.
  const Value lowest = scalar_like(x, -HUGE_VAL);
  if (!call.wants_output(1)) return pooling.pool("max", x, lowest);

  const Value windows = pooling.windows(x, lowest);
  const Value peaks = pooling.combine("max", windows);
  const Extent count = product_of(x.extents());
  const Value nowhere = call.graph().extent_value(count);
  const Value positions = pooling.windows(reshape(iota(call.graph(), count), x.extents()), nowhere);
  const Value spread = reshape(peaks, joined(peaks.extents(), Extents(x.rank() - 2, 1)));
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
    return Pooling(call, powers).pool("sum", powers, scalar_like(powers, 0));
  });
}

Value over_space(const char* kind, Value x) {
  expect_rank(x, 2);
  return reduce(kind, x, count_from(2, x.rank()), true);
}

Results global_average_pool(Call& call) {
  const Value x = call.float_input(0);
  const Value sums = over_space("sum", widened(x));
  return cast(sums / extent_like(sums, product_of(extents_between(x, 2))), x.dtype());
}

Results global_max_pool(Call& call) { return over_space("max", call.input(0)); }

Results global_lp_pool(Call& call) {
  return p_norm(call, [](Value powers) { return over_space("sum", powers); });
}

}  // namespace

Family pooling_family() {
  return {"Pooling",
          {
              {"AveragePool", 1, average_pool},
              {"GlobalAveragePool", 1, global_average_pool},
              {"GlobalLpPool", 2, global_lp_pool},
              {"GlobalMaxPool", 1, global_max_pool},
              {"LpPool", 2, lp_pool},
              {"MaxPool", 1, max_pool},
          }};
}

}  // namespace fusewright::onnx
