#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

constexpr int64_t kLargestFilter = int64_t{1} << 24;
// Up to this extent, a float32 holds every whole coordinate.
constexpr int64_t kLongestExactAxis = int64_t{1} << 24;
// Up to this many taps are added one by one, which fuses as element-wise work.
constexpr int64_t kMostUnrolledTaps = 4;

struct Method {
  std::string_view mode;
  std::string_view transform = "asymmetric";
  std::string_view rounding = "by_direction";  // The rule before opset 11.
  double cubic_a = 0;
  double extrapolation = 0;
  bool exclude_outside = false;
  bool antialias = false;

  bool crops() const { return transform == "tf_crop_and_resize"; }
};

// What happens to one axis. The scale is kept as a fraction, so that coordinates which are
// whole numbers come out exactly.
struct Stretch {
  Extent input = 0;
  Extent output = 0;
  std::optional<double> given_scale{};  // Else it is output / input.
  double given_divisor = 1;
  double crop_start = 0;
  double crop_end = 1;

  bool is_fixed() const { return input.number() && output.number(); }
  bool is_unscaled() const { return given_scale ? *given_scale == given_divisor : input == output; }
  // It pins both extents, unless the scale was given.
  double scale() const {
    if (given_scale) return *given_scale / given_divisor;
    if (const std::optional<Extent> up = output.divided_by(input))
      return static_cast<double>(up->pin());
    return static_cast<double>(output.pin()) / static_cast<double>(input.pin());
  }
};

Value real_number(Graph graph, Extent extent) {
  return cast(graph.extent_value(extent), DType::Float64);
}

Method method_of(Call& call) {
  Method method{.mode = call.choice("mode", {"nearest", "linear", "cubic"})};
  if (call.op() == "Upsample" || call.opset() < 11) return method;
  method.transform =
      call.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  method.rounding =
      call.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  method.cubic_a = call.get_float("cubic_coeff_a", -0.75);
  method.extrapolation = call.get_float("extrapolation_value", 0);
  method.exclude_outside = call.flag("exclude_outside");
  method.antialias = call.flag("antialias");
  return method;
}

// For each position of the output, its float64 coordinate in the input.
Value source_coordinates(Graph graph, const Method& method, const Stretch& axis) {
  const Value x = iota(graph, axis.output, DType::Float64);
  const Value last_in = real_number(graph, axis.input - 1);
  const Value last_out = real_number(graph, axis.output - 1);
  const bool single = x.extent(0) == 1;
  const auto undo = [&](Value coordinate) {
    if (axis.given_scale) return coordinate * axis.given_divisor / *axis.given_scale;
    const Value stretched = coordinate * real_number(graph, axis.input);
    return stretched / real_number(graph, axis.output);
  };
  if (method.transform == "asymmetric") return undo(x);
  if (method.transform == "tf_half_pixel_for_nn") return undo(x + 0.5);
  if (method.transform == "align_corners") return single ? x : x * last_in / last_out;
  if (method.crops()) {
    if (single) return x + (axis.crop_start + axis.crop_end) * last_in / 2;
    const Value start = axis.crop_start * last_in;
    return start + x * (axis.crop_end - axis.crop_start) * last_in / last_out;
  }
  if (method.transform == "pytorch_half_pixel" && single) return x;
  const Value centred = undo(x + 0.5) - 0.5;
  if (method.transform != "half_pixel_symmetric") return centred;
  const Value covered = undo(last_out + 1);
  return centred + (last_in + 1 - covered) / 2;
}

Value lies_inside(Value coordinate, const Stretch& axis) {
  const Value after_start = apply("LessEqual", 0.0, coordinate);
  return apply("And", after_start,
               apply("LessEqual", coordinate, extent_like(coordinate, axis.input - 1)));
}

Value nearest_inside(Value index, const Stretch& axis) {
  const Value above = apply("Max", cast(index, DType::Int64), 0.0);
  return apply("Min", above, extent_like(above, axis.input - 1));
}

Value nearest_sources(Graph graph, const Method& method, const Stretch& axis) {
  Value at = source_coordinates(graph, method, axis);
  // A scale is only a float32, so 11 / 1.1 has to count as 10.
  if (holds(axis.input < kLongestExactAxis)) at = cast(cast(at, DType::Float32), DType::Float64);
  if (method.rounding == "round_prefer_floor") return nearest_inside(apply("Ceil", at - 0.5), axis);
  if (method.rounding == "round_prefer_ceil") return nearest_inside(apply("Floor", at + 0.5), axis);
  const bool up = method.rounding == "by_direction" ? axis.scale() < 1 : method.rounding == "ceil";
  return nearest_inside(apply(up ? "Ceil" : "Floor", at), axis);
}

// How often each element is repeated, if that is all that happens; else 0. Where the coordinates
// follow from a whole scale alone, a short axis shows what any would do.
int64_t repeat_factor(Call& call, const Method& method, const Stretch& axis) {
  const std::optional<Extent> times = axis.output.divided_by(axis.input);
  if (!times || !times->number() || times->hint() > 1024 || method.crops()) return 0;
  const int64_t factor = times->hint();
  Stretch sample = axis;
  if (method.transform == "align_corners" || axis.scale() != static_cast<double>(factor)) {
    if (!axis.is_fixed() || axis.output.hint() > 1 << 16) return 0;
  } else {
    sample.input = 3;
    sample.output = 3 * factor;
  }
  const Tensor sources = call.known(nearest_sources(call.graph(), method, sample));
  for (int64_t i = 0; i < sources.elements(); ++i)
    if (sources.get_int(i) != i / factor) return 0;
  return factor;
}

Value resize_nearest(Call& call, Value x, int64_t dimension, const Method& method,
                     const Stretch& axis) {
  const int64_t factor = repeat_factor(call, method, axis);
  if (factor == 0)
    return gather(x, call.settled(nearest_sources(call.graph(), method, axis), axis.is_fixed()),
                  dimension);
  Extents shape = x.extents();
  Extents repeated = shape;
  repeated.insert(repeated.begin() + dimension + 1, factor);
  shape[dimension] = axis.output;
  return reshape(broadcast(insert_axis(x, dimension + 1), repeated), shape);
}

Value filter_weights(const Method& method, Value distance) {
  const Value d = apply("Abs", distance);
  const double a = method.cubic_a;
  if (method.mode == "linear") return apply("Max", 1 - d, 0.0);
  const Value inner = ((a + 2) * d - (a + 3)) * d * d + 1;
  const Value far = apply("Min", d, 2.0);
  const Value outer = a * (((far - 5) * far + 8) * far - 4);
  return select(apply("LessEqual", d, 1.0), inner, outer);
}

// Row t of each table holds tap t of every output position.
struct Taps {
  int64_t count = 0;
  Value sources;
  Value weights;
};

Taps taps_for(Graph graph, const Method& method, const Stretch& axis) {
  const bool shrinks =
      method.antialias && (axis.given_scale ? axis.scale() < 1 : holds(axis.output < axis.input));
  const double squeeze = shrinks ? axis.scale() : 1;
  const double radius = std::ceil((method.mode == "linear" ? 1 : 2) / squeeze);
  if (2 * radius > kLargestFilter) fail("the filter is too large");
  const int64_t count = 2 * static_cast<int64_t>(radius);
  const Value centre = source_coordinates(graph, method, axis);
  const Value first = apply("Floor", centre) + (1 - radius);
  const Value index = first + along(iota(graph, count, DType::Float64), 0, 2);
  Value weights = filter_weights(method, (index - centre) * squeeze);
  const Value zero = scalar_like(weights, 0);
  if (method.exclude_outside) weights = select(lies_inside(index, axis), weights, zero);
  // A tap without weight reads the nearest element, so that it brings in no stray NaN.
  const Value idle = apply("Equal", weights, zero);
  const Value sources = nearest_inside(select(idle, apply("Floor", centre + 0.5), index), axis);
  // The weights of a whole filter add up to 1 by themselves.
  if (!shrinks && !method.exclude_outside) return {count, sources, weights};
  const Value total = reduce("sum", weights, {0}, true);
  const Value vanishes = apply("Equal", total, zero);
  return {count, sources, weights / select(vanishes, scalar_like(total, 1), total)};
}

Value resize_filtered(Call& call, Value x, int64_t dimension, const Method& method,
                      const Stretch& axis) {
  const Taps taps = taps_for(call.graph(), method, axis);
  const Value sources = call.settled(taps.sources, axis.is_fixed());
  const Value weights = call.settled(cast(taps.weights, x.dtype()), axis.is_fixed());
  if (taps.count > kMostUnrolledTaps) {
    // Whole rows are summed one result after another, so that neighbours find them in the cache.
    const int64_t taps_axis = dimension + 1 < x.rank() ? 1 : 0;
    const auto arranged = [&](Value table) {
      return call.settled(move_axis(table, 0, taps_axis), static_cast<bool>(table.constant()));
    };
    const Value near = gather(x, arranged(sources), dimension);
    const Value shares = arranged(weights);
    const Extents spread = joined(shares.extents(), Extents(x.rank() - dimension - 1, 1));
    return reduce("sum", near * reshape(shares, spread), {dimension + taps_axis}, false);
  }
  Value total;
  for (int64_t tap = 0; tap < taps.count; ++tap) {
    const auto row = [&](Value table) {
      return call.settled(drop_axis(slice_axis(table, 0, tap, 1), 0),
                          static_cast<bool>(table.constant()));
    };
    const Value near = gather(x, row(sources), dimension);
    const Value term = near * along(row(weights), dimension, x.rank());
    total = total ? total + term : term;
  }
  return total;
}

void stretch_by(Call& call, Stretch& axis, double scale, const Method& method) {
  if (!(scale > 0) || static_cast<double>(axis.input.hint()) * scale > 0x1p62 || std::isinf(scale))
    fail("the scale ", scale, " is out of range");
  if (method.crops() && axis.crop_end - axis.crop_start != 1)
    fail("with a cropping 'roi' it needs 'sizes'; runtimes disagree on what 'scales' means there");
  axis.given_scale = scale;
  if (scale == 1) return;
  // In float32, as ONNX's shape inference does it.
  const Value length = cast(call.graph().extent_value(axis.input), DType::Float32) * scale;
  axis.output = call.known_extents(cast(length, DType::Int64))[0];
}

void stretch_to(std::vector<Stretch>& all, const Ints& axes, const Extents& sizes,
                std::string_view policy) {
  expect_count(sizes.size(), std::ssize(axes), "sizes");
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch& axis = all[axes[i]];
    if (sizes[i].hint() == axis.input.hint() && holds(equal(sizes[i], axis.input))) continue;
    if (holds(sizes[i] < 0) || axis.input == 0)
      fail("an axis of ", axis.input.hint(), " cannot be resized to ", sizes[i].hint());
    axis.output = sizes[i];
  }
  if (policy == "stretch" || axes.empty()) return;
  const auto scale_of = [&](int64_t axis) {
    return all[axis].is_unscaled() ? 1 : all[axis].scale();
  };
  const Stretch chosen = all[policy == "not_larger" ? std::ranges::min(axes, {}, scale_of)
                                                    : std::ranges::max(axes, {}, scale_of)];
  for (const int64_t axis : axes) {
    Stretch& each = all[axis];
    each.given_scale = chosen.is_unscaled() ? 1 : static_cast<double>(chosen.output.pin());
    each.given_divisor = chosen.is_unscaled() ? 1 : static_cast<double>(chosen.input.pin());
    each.output = std::llround(each.scale() * static_cast<double>(each.input.pin()));
  }
}

std::vector<Stretch> stretches_of(Call& call, const Method& method) {
  const Value x = call.input(0);
  std::vector<Stretch> all;
  for (const Extent extent : x.extents()) all.push_back({.input = extent, .output = extent});
  const Ints axes = axis_indices(call.get_ints("axes", count_from(0, x.rank())), x.rank());
  const std::string_view policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const bool has_roi = call.op() == "Resize" && call.opset() >= 11;
  const auto given = [&](size_t index) {
    return call.optional_input(index) && !is_empty(call.input(index));
  };

  if (has_roi && given(1) && method.crops()) {
    const std::vector<double> roi = call.known_floats(1);
    expect_count(roi.size(), 2 * std::ssize(axes), "roi");
    if (!std::isfinite(std::accumulate(roi.begin(), roi.end(), 0.0) * 0x1p128))
      fail("'roi' is not finite");
    for (size_t i = 0; i < axes.size(); ++i) {
      all[axes[i]].crop_start = roi[i];
      all[axes[i]].crop_end = roi[axes.size() + i];
    }
  }
  if (has_roi && given(3)) {
    if (given(2)) fail("it has both 'scales' and 'sizes'");
    stretch_to(all, axes, call.known_extents(3), policy);
    return all;
  }
  const std::vector<double> scales =
      call.opset() < 9 ? call.get_floats("scales") : call.known_floats(has_roi ? 2 : 1);
  expect_count(scales.size(), std::ssize(axes), "scales");
  for (size_t i = 0; i < axes.size(); ++i) stretch_by(call, all[axes[i]], scales[i], method);
  return all;
}

// Picking elements along the last axis is dearest, so that comes when there are fewest rows: after
// the axes that shrink, and before those that grow.
Ints order_of_axes(const std::vector<Stretch>& stretches) {
  Ints order = count_from(0, std::ssize(stretches));
  std::ranges::stable_partition(order, [&](int64_t axis) {
    return axis + 1 == std::ssize(stretches) ||
           stretches[axis].output.hint() <= stretches[axis].input.hint();
  });
  return order;
}

Results resize(Call& call) {
  const Method method = method_of(call);
  const std::vector<Stretch> stretches = stretches_of(call, method);
  const Value x = call.input(0);
  const bool nearest = method.mode == "nearest";
  Value y = nearest ? x : as_real(x);
  Values masks;
  for (const int64_t dimension : order_of_axes(stretches)) {
    const Stretch& axis = stretches[dimension];
    const bool whole = axis.crop_start == 0 && axis.crop_end == 1;
    if (axis.input == 0 || (axis.is_unscaled() && whole)) continue;
    if (holds(equal(axis.output, 0))) {
      y = slice_axis(y, dimension, 0, 0);
      continue;
    }
    y = (nearest ? resize_nearest : resize_filtered)(call, y, dimension, method, axis);
    if (!method.crops()) continue;
    const Value inside = lies_inside(source_coordinates(call.graph(), method, axis), axis);
    masks.push_back(along(call.settled(inside, axis.is_fixed()), dimension, x.rank()));
  }
  for (const Value mask : masks) y = select(mask, y, scalar_like(y, method.extrapolation));
  return cast(!nearest && is_integer(x.dtype()) ? apply("Round", y) : y, x.dtype());
}

}  // namespace

Family resize_family() {
  return {"Resizing",
          {
              {"Resize", 10, resize,
               "Known: `roi`, `scales`, `sizes`. Cropping needs `sizes`. Integers are rounded."},
              {"Upsample", 7, resize, "Known: `scales`."},
          }};
}

}  // namespace fusewright::onnx
