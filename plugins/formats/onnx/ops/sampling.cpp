// Operators that read an image between its pixels. Each axis gives a few taps, and the result is
// a weighted sum of gathers, one for each way of choosing a tap on every axis.
#include "ops/sliding.hpp"

namespace fusewright::onnx {
namespace {

// Cubic sampling in five dimensions.
constexpr size_t kMostGathers = 1024;

enum class Outside { Zeros, Border, Reflection, ReflectionAtCentres };

struct PixelTap {
  Value pixel;   // A whole number, which may lie outside the image.
  Value weight;  // Null for 1.
};
using PixelTaps = std::vector<PixelTap>;

PixelTaps linear_taps(Value position) {
  const Value low = apply("Floor", position);
  const Value part = position - low;
  return {{low, 1 - part}, {low + 1, part}};
}

// Keys' cubic convolution, with the coefficient that PyTorch and OpenCV use.
PixelTaps cubic_taps(Value position) {
  constexpr double a = -0.75;
  const auto near = [](Value d) { return (d * (a + 2) - (a + 3)) * d * d + 1; };
  const auto far = [](Value d) { return ((d * a - 5 * a) * d + 8 * a) * d - 4 * a; };
  const Value low = apply("Floor", position);
  const Value part = position - low;
  return {{low - 1, far(part + 1)},
          {low, near(part)},
          {low + 1, near(1 - part)},
          {low + 2, far(2 - part)}};
}

// The mirrors stand at `first` and `last`, which may be the same place.
Value between_mirrors(Value pixel, double first, Value last) {
  const Value period = (last - first) * 2;
  const Value phase = apply("Rem", apply("Abs", pixel - first), apply("Max", period, 1.0));
  return apply("Min", phase, period - phase) + first;
}

// A choice of taps on the axes so far.
struct Corner {
  Value index;
  Value weight;
  Value is_inside;
};

Value combined(const char* op, Value a, Value b) {
  if (!a || !b) return a ? a : b;
  return apply(op, a, b);
}

std::vector<Corner> along_next_axis(const std::vector<Corner>& corners, const PixelTaps& taps,
                                    Extent extent, Outside outside) {
  if (corners.size() * taps.size() > kMostGathers)
    fail("each result would read more than the limit of ", kMostGathers, " pixels");
  std::vector<Corner> longer;
  for (auto [pixel, weight] : taps) {
    const Value last = extent_like(pixel, extent - 1);
    if (outside == Outside::Reflection) pixel = between_mirrors(pixel, -0.5, last + 0.5);
    if (outside == Outside::ReflectionAtCentres) pixel = between_mirrors(pixel, 0, last);
    const Value nearest = apply("Min", apply("Max", pixel, 0.0), last);
    const Value is_inside = outside == Outside::Zeros ? apply("Equal", nearest, pixel) : Value();
    const Value index = cast(nearest, DType::Int64);
    for (const Corner& corner : corners) {
      longer.push_back({corner.index ? corner.index * extent_like(index, extent) + index : index,
                        combined("Mul", corner.weight, weight),
                        combined("And", corner.is_inside, is_inside)});
    }
  }
  return longer;
}

// From an image [B, C, axes...] and taps [B, points...] on each axis, to [B, C, points...].
Value sample_image(Value image, const std::vector<PixelTaps>& taps, Outside outside) {
  const Extents shape = image.extents();
  std::vector<Corner> corners(1);
  for (size_t axis = 0; axis < taps.size(); ++axis)
    corners = along_next_axis(corners, taps[axis], shape[2 + axis], outside);
  const Value flat =
      reshape(image, Extents{shape[0], shape[1], product_of(std::span(shape).subspan(2))});
  Value sum;
  for (const auto& [index, weight, is_inside] : corners) {
    Value term = gather(flat, index, 2, 1);
    if (weight) term = term * cast(insert_axis(weight, 1), term.dtype());
    if (is_inside) term = select(insert_axis(is_inside, 1), term, scalar_like(term, 0));
    sum = combined("Add", sum, term);
  }
  return sum;
}

Results grid_sample(Call& call) {
  const Value x = call.input(0);
  const Value grid = widened(call.float_input(1));
  expect_rank(x, 3);
  expect_rank(grid, x.rank(), x.rank());
  const int64_t axes = x.rank() - 2;
  if (!holds(equal(grid.extent(0), x.extent(0))) || !holds(equal(grid.extent(-1), axes)))
    fail("a grid of the shape ", hints_of(grid.extents()), " does not fit an image of ",
         hints_of(x.extents()));
  const std::string_view mode =
      call.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  const std::string_view padding = call.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool at_centres = call.flag("align_corners");
  Outside outside = at_centres ? Outside::ReflectionAtCentres : Outside::Reflection;
  if (padding != "reflection") outside = padding == "zeros" ? Outside::Zeros : Outside::Border;

  std::vector<PixelTaps> taps;
  for (int64_t axis = 0; axis < axes; ++axis) {
    // The grid names the innermost axis first.
    const Value from_edge = drop_axis(slice_axis(grid, -1, axes - 1 - axis, 1), -1) + 1;
    const Value extent = extent_like(grid, x.extent(2 + axis));
    Value position = at_centres ? from_edge / 2 * (extent - 1) : (from_edge * extent - 1) / 2;
    // Further out all taps are the border, and an infinite position would have no weights.
    if (outside == Outside::Border)
      position = apply("Min", apply("Max", position, -2.0), extent + 1);
    if (mode == "nearest") {
      taps.push_back({{apply("Round", position), {}}});
    } else {
      taps.push_back(mode.ends_with("linear") ? linear_taps(position) : cubic_taps(position));
    }
  }
  if (mode == "nearest") return sample_image(x, taps, outside);
  return cast(sample_image(as_real(x), taps, outside), x.dtype());
}

Results affine_grid(Call& call) {
  const Value theta = widened(call.float_input(0));
  const Extents size = call.known_extents(1);
  const int64_t axes = std::ssize(size) - 2;
  if (axes != 2 && axes != 3) fail("'size' must have 4 or 5 entries, not ", size);
  if (!holds_equal(theta.extents(), Extents{size[0], axes, axes + 1}))
    fail("matrices of the shape ", hints_of(theta.extents()), " do not fit the size ", size);
  const bool at_centres = call.flag("align_corners");
  const auto column = [&](int64_t which) {
    Extents shape(axes + 2, 1);
    shape.front() = size[0];
    shape.back() = axes;
    return reshape(slice_axis(theta, 2, which, 1), shape);
  };
  Value grid = column(axes);
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Extent extent = size[2 + axis];
    const Value steps =
        iota(call.graph(), extent, theta.dtype()) * 2 - extent_like(theta, extent - 1);
    const Value position = steps / extent_like(theta, at_centres ? max(extent - 1, 1) : extent);
    grid = grid + column(axes - 1 - axis) * along(position, 1 + axis, axes + 2);
  }
  return cast(grid, call.input(0).dtype());
}

// The samples of every window are gathered, and then it is a matrix product.
Results deformable_convolution(Call& call) {
  const Value x = widened(call.float_input(0));
  const Value weights = widened(call.float_input(1));
  const Sliding sliding = sliding_of_weights(call, x, weights);
  const int64_t axes = sliding.rank;
  const int64_t groups = call.get_int("group", 1);
  const int64_t offset_groups = call.get_int("offset_group", 1);
  const Extent batch = x.extent(0), channels = x.extent(1), filters = weights.extent(0);
  const auto divides = [](int64_t count, Extent all) {
    return count > 0 && holds(equal(floor_mod(all, count), 0));
  };
  if (!divides(offset_groups, channels) || !divides(groups, filters) ||
      !holds(equal(weights.extent(1) * groups, channels))) {
    fail("an image of the shape ", hints_of(x.extents()), " and weights of ",
         hints_of(weights.extents()), " do not split into ", groups, " groups and ", offset_groups,
         " groups of offsets");
  }
  const Extents kernel = to_extents(sliding.kernel);
  const Extents places = sliding.positions();
  const Extent window = product_of(kernel);
  const Extents points = joined(Extents{batch * offset_groups}, joined(kernel, places));
  // From [N, offset groups * window * count, places...] to `count` values of the shape `points`.
  const auto by_point = [&](size_t input, int64_t count) {
    const Value given = widened(call.float_input(input));
    const Extents wanted = joined(Extents{batch, window * offset_groups * count}, places);
    if (!holds_equal(given.extents(), wanted))
      fail("input ", input, " has the shape ", hints_of(given.extents()), ", not ",
           hints_of(wanted));
    const Value rows = reshape(given, joined(Extents{points[0], window, count}, places));
    Values parts(count);
    for (int64_t i = 0; i < count; ++i) parts[i] = reshape(slice_axis(rows, 2, i, 1), points);
    return parts;
  };

  const Values offsets = by_point(2, axes);
  std::vector<PixelTaps> taps;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Value pixel = sliding.padded_pixels(call.graph(), axis);
    const Value unpadded = pixel - extent_like(pixel, sliding.low[axis]);
    taps.push_back(linear_taps(cast(unpadded, x.dtype()) + offsets[axis]));
  }
  const Extents image{points[0], floor_div(channels, offset_groups)};
  Value columns = sample_image(reshape(x, joined(image, sliding.extents)), taps, Outside::Zeros);
  if (call.item(4)) columns = columns * insert_axis(by_point(4, 1)[0], 1);
  const Extent depth = weights.extent(1) * window;
  const Value matrices = reshape(weights, Extents{groups, floor_div(filters, groups), depth});
  const Value product = apply("MatMul", matrices,
                              reshape(columns, Extents{batch, groups, depth, product_of(places)}));
  const Value y = reshape(product, joined(Extents{batch, filters}, places));
  const Value bias = call.item(3) ? widened(call.float_input(3)) : Value();
  return cast(add_channel_bias(y, bias), call.input(0).dtype());
}

Results align_regions(Call& call) {
  const bool is_shifted =
      call.opset() >= 16 && call.choice("coordinate_transformation_mode",
                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Value x = call.float_input(0);
  const Value pooled = call.graph().add(
      "onnx.RoiAlign",
      {widened(x), widened(call.float_input(1)), cast(call.input(2), DType::Int64)},
      {{"size", Ints{call.get_int("output_height", 1), call.get_int("output_width", 1)}},
       {"scale", call.get_float("spatial_scale", 1)},
       {"samples", call.get_int("sampling_ratio", 0)},
       {"half_pixel", is_shifted},
       {"max", call.choice("mode", {"avg", "max"}) == "max"}});
  return cast(pooled, x.dtype());
}

Results pool_regions(Call& call) {
  const Value x = call.float_input(0);
  const Value pooled = call.graph().add(
      "onnx.MaxRoiPool", {widened(x), widened(call.float_input(1))},
      {{"size", call.get_ints("pooled_shape")}, {"scale", call.get_float("spatial_scale", 1)}});
  return cast(pooled, x.dtype());
}

}  // namespace

Family sampling_family() {
  return {"Sampling and regions",
          {
              {"AffineGrid", 20, affine_grid, "Known: `size`."},
              {"DeformConv", 19, deformable_convolution},
              {"GridSample", 16, grid_sample},
              {"MaxRoiPool", 1, pool_regions, "A host function."},
              {"RoiAlign", 10, align_regions, "A host function."},
          }};
}

}  // namespace fusewright::onnx
