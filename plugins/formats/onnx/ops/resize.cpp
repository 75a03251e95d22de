#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

constexpr int64_t kLargestTable = int64_t{1} << 24;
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
  int64_t input = 0;
  int64_t output = 0;
  double numerator = 1;
  double denominator = 1;
  double crop_start = 0;
  double crop_end = 1;

  double scale() const { return numerator / denominator; }
  double undo(double coordinate) const { return coordinate * denominator / numerator; }
};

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

double source_coordinate(const Method& method, const Stretch& axis, int64_t position) {
  const auto x = static_cast<double>(position);
  const auto last_in = static_cast<double>(axis.input - 1);
  const auto last_out = static_cast<double>(axis.output - 1);
  if (method.transform == "asymmetric") return axis.undo(x);
  if (method.transform == "tf_half_pixel_for_nn") return axis.undo(x + 0.5);
  if (method.transform == "align_corners") return last_out == 0 ? 0 : x * last_in / last_out;
  if (method.crops()) {
    if (last_out == 0) return (axis.crop_start + axis.crop_end) * last_in / 2;
    return axis.crop_start * last_in + x * (axis.crop_end - axis.crop_start) * last_in / last_out;
  }
  if (method.transform == "pytorch_half_pixel" && last_out == 0) return 0;
  const double centred = axis.undo(x + 0.5) - 0.5;
  if (method.transform != "half_pixel_symmetric") return centred;
  return centred + (last_in + 1 - axis.undo(last_out + 1)) / 2;
}

double round_coordinate(const Method& method, const Stretch& axis, double coordinate) {
  // A scale is only a float32, so 11 / 1.1 has to count as 10.
  if (axis.input < kLargestTable) coordinate = static_cast<float>(coordinate);
  if (method.rounding == "round_prefer_floor") return std::ceil(coordinate - 0.5);
  if (method.rounding == "round_prefer_ceil") return std::floor(coordinate + 0.5);
  const bool up = method.rounding == "by_direction" ? axis.scale() < 1 : method.rounding == "ceil";
  return up ? std::ceil(coordinate) : std::floor(coordinate);
}

int64_t nearest_inside(double index, const Stretch& axis) {
  return static_cast<int64_t>(std::clamp(index, 0.0, static_cast<double>(axis.input - 1)));
}

Value resize_nearest(Value x, int64_t dimension, const Method& method, const Stretch& axis,
                     const std::vector<double>& coordinates) {
  const int64_t factor = std::max<int64_t>(axis.output / axis.input, 1);
  bool repeats = axis.output == factor * axis.input;
  Ints sources;
  for (const double coordinate : coordinates) {
    sources.push_back(nearest_inside(round_coordinate(method, axis, coordinate), axis));
    repeats = repeats && sources.back() == (std::ssize(sources) - 1) / factor;
  }
  if (!repeats) return gather(x, int_list(x.graph(), sources), dimension);
  Shape shape = x.shape();
  Shape repeated = shape;
  repeated.insert(repeated.begin() + dimension + 1, factor);
  shape[dimension] = axis.output;
  return reshape(broadcast(insert_axis(x, dimension + 1), repeated), shape);
}

double filter_weight(const Method& method, double distance) {
  const double d = std::abs(distance);
  const double a = method.cubic_a;
  if (method.mode == "linear") return std::max(1 - d, 0.0);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

// Row t of each table holds tap t of every output position.
struct Taps {
  int64_t count = 0;
  Ints sources;
  std::vector<double> weights;
};

Taps taps_for(const Method& method, const Stretch& axis, const std::vector<double>& coordinates) {
  const double squeeze = method.antialias ? std::min(axis.scale(), 1.0) : 1;
  const double radius = std::ceil((method.mode == "linear" ? 1 : 2) / squeeze);
  if (2 * radius * static_cast<double>(axis.output) > kLargestTable)
    fail("the filter is too large");
  Taps taps;
  taps.count = 2 * static_cast<int64_t>(radius);
  taps.sources.resize(taps.count * axis.output);
  taps.weights.resize(taps.sources.size());
  for (int64_t position = 0; position < axis.output; ++position) {
    const double centre = coordinates[position];
    double total = 0;
    for (int64_t tap = 0; tap < taps.count; ++tap) {
      const double index = std::floor(centre) + 1 - radius + static_cast<double>(tap);
      const bool outside = index < 0 || index >= static_cast<double>(axis.input);
      const double weight =
          outside && method.exclude_outside ? 0 : filter_weight(method, (index - centre) * squeeze);
      // A tap without weight reads the nearest element, so that it brings in no stray NaN.
      taps.sources[tap * axis.output + position] =
          nearest_inside(weight == 0 ? std::round(centre) : index, axis);
      taps.weights[tap * axis.output + position] = weight;
      total += weight;
    }
    for (int64_t tap = 0; total != 0 && tap < taps.count; ++tap)
      taps.weights[tap * axis.output + position] /= total;
  }
  return taps;
}

Value resize_filtered(Value x, int64_t dimension, const Taps& taps) {
  const Graph graph = x.graph();
  const int64_t length = std::ssize(taps.sources) / taps.count;
  if (taps.count > kMostUnrolledTaps) {
    const Shape table{taps.count, length};
    const Value near = gather(x, reshape(int_list(graph, taps.sources), table), dimension);
    const Shape spread = joined(table, Shape(x.rank() - dimension - 1, 1));
    const Value weights = reshape(float_list(graph, taps.weights, x.dtype()), spread);
    return reduce("sum", near * weights, {dimension}, false);
  }
  Value total;
  for (int64_t first = 0; first < std::ssize(taps.sources); first += length) {
    const auto row = [&](const auto& table) {
      return std::vector(table.begin() + first, table.begin() + first + length);
    };
    const Value near = gather(x, int_list(graph, row(taps.sources)), dimension);
    const Value term =
        near * along(float_list(graph, row(taps.weights), x.dtype()), dimension, x.rank());
    total = total ? total + term : term;
  }
  return total;
}

void stretch_by(Stretch& axis, double scale, const Method& method) {
  // In float32, as ONNX's shape inference does it.
  const float length = std::floor(static_cast<float>(axis.input) * static_cast<float>(scale));
  if (std::isnan(length) || scale <= 0 || length > 0x1p62F)
    fail("the scale ", scale, " is out of range");
  if (method.crops() && axis.crop_end - axis.crop_start != 1)
    fail("with a cropping 'roi' it needs 'sizes'; runtimes disagree on what 'scales' means there");
  axis.numerator = scale;
  if (scale != 1) axis.output = static_cast<int64_t>(length);
}

void stretch_to(std::vector<Stretch>& all, const Ints& axes, const Ints& sizes,
                std::string_view policy) {
  expect_count(sizes.size(), std::ssize(axes), "sizes");
  for (size_t i = 0; i < axes.size(); ++i) {
    Stretch& axis = all[axes[i]];
    if (sizes[i] == axis.input) continue;
    if (sizes[i] < 0 || axis.input == 0)
      fail("an axis of ", axis.input, " cannot be resized to ", sizes[i]);
    axis.output = sizes[i];
    axis.numerator = static_cast<double>(sizes[i]);
    axis.denominator = static_cast<double>(axis.input);
  }
  if (policy == "stretch" || axes.empty()) return;
  const auto scale_of = [&](int64_t axis) { return all[axis].scale(); };
  const Stretch chosen = all[policy == "not_larger" ? std::ranges::min(axes, {}, scale_of)
                                                    : std::ranges::max(axes, {}, scale_of)];
  for (const int64_t axis : axes) {
    all[axis].numerator = chosen.numerator;
    all[axis].denominator = chosen.denominator;
    all[axis].output = std::llround(chosen.scale() * static_cast<double>(all[axis].input));
  }
}

std::vector<Stretch> stretches_of(Call& call, const Method& method) {
  const Value x = call.input(0);
  std::vector<Stretch> all;
  for (const int64_t extent : x.dims()) all.push_back({.input = extent, .output = extent});
  const Ints axes = axis_indices(call.get_ints("axes", count_from(0, x.rank())), x.rank());
  const std::string_view policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const bool has_roi = call.op() == "Resize" && call.opset() >= 11;
  const auto given = [&](size_t index) {
    return call.optional_input(index) && call.input(index).elements() > 0;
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
    stretch_to(all, axes, call.known_ints(3), policy);
    return all;
  }
  const std::vector<double> scales =
      call.opset() < 9 ? call.get_floats("scales") : call.known_floats(has_roi ? 2 : 1);
  expect_count(scales.size(), std::ssize(axes), "scales");
  for (size_t i = 0; i < axes.size(); ++i) stretch_by(all[axes[i]], scales[i], method);
  return all;
}

// A bool for each position along the axis: does it lie in the input?
Value inside_input(Graph graph, const Stretch& axis, const std::vector<double>& coordinates) {
  std::vector<double> inside;
  inside.reserve(coordinates.size());
  for (const double coordinate : coordinates)
    inside.push_back(coordinate >= 0 && coordinate <= static_cast<double>(axis.input - 1) ? 1 : 0);
  return float_list(graph, inside, DType::Bool);
}

Results resize(Call& call) {
  const Method method = method_of(call);
  const std::vector<Stretch> stretches = stretches_of(call, method);
  const Value x = call.input(0);
  const bool nearest = method.mode == "nearest";
  Value y = nearest ? x : as_real(x);
  Values masks;
  for (int64_t dimension = 0; dimension < x.rank(); ++dimension) {
    const Stretch& axis = stretches[dimension];
    const bool whole = axis.crop_start == 0 && axis.crop_end == 1;
    if (axis.input == 0 || (axis.scale() == 1 && whole)) continue;
    if (axis.output == 0) {
      y = slice_axis(y, dimension, 0, 0);
      continue;
    }
    if (axis.output < 0 || axis.output > kLargestTable)
      fail("an axis of ", axis.output, " is too large");
    std::vector<double> coordinates(axis.output);
    for (int64_t i = 0; i < axis.output; ++i) coordinates[i] = source_coordinate(method, axis, i);
    y = nearest ? resize_nearest(y, dimension, method, axis, coordinates)
                : resize_filtered(y, dimension, taps_for(method, axis, coordinates));
    if (method.crops())
      masks.push_back(along(inside_input(call.graph(), axis, coordinates), dimension, x.rank()));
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
