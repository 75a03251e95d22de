#include "schedule/winograd.hpp"

#include "schedule/direct_convolution.hpp"
#include "schedule/intervals.hpp"
#include "schedule/narrow_products.hpp"
#include "schedule/small_bytes.hpp"
#include "schedule/winograd_transforms.hpp"

namespace fusewright::cpu {
namespace {

constexpr int64_t taps = WinogradTransforms::taps;

Value slice(Value x, const Extents& starts, const Extents& shape, const Ints& steps) {
  return x.graph().add("Slice", {x}, {{"starts", starts}, {"steps", steps}, {"shape", shape}});
}

// An extent that may be 1 would need a guard, and so another program for small images.
Extent pieces_in(Extent length, int64_t size) {
  return max(ceil_div(length, size), is_symbolic(length) ? 2 : 1);
}

Value padded_at_the_end(Value images, Extent rows, Extent columns) {
  if (rows == 0 && columns == 0) return images;
  return images.graph().add("Pad", {images, scalar_like(images, 0)},
                            {{"low", Ints(4)}, {"high", Extents{0, rows, columns, 0}}});
}

Value stacked(const Values& pieces, int64_t axis, Marks& marks) {
  const Node concat = pieces[0].graph().add_node("Concat", pieces, {{"axis", axis}});
  marks.made_together.insert(concat);
  return concat.output();
}

// Along the last two axes. Any axes before them, as a video's time, have one tap.
bool is_wide_3x3(Node convolution) {
  const AttrsView attrs = convolution.attrs();
  const Extents shape = convolution.input(1).extents();
  const int64_t least = is_float(convolution.output().dtype()) ? min_winograd_channels
                                                               : min_integer_winograd_channels;
  if (!all_numbers(shape) || shape.size() < 4 || shape.back() != taps || shape.end()[-2] != taps ||
      product_of(std::span(shape).subspan(2)) != taps * taps ||
      std::min(shape[0].hint(), shape[1].hint()) < least || attrs.get_int("groups") != 1 ||
      product_of(convolution.input(0).extents()) == 0 ||
      product_of(convolution.output().extents()) == 0) {
    return false;
  }
  const Ints ones(shape.size() - 2, 1);
  return attrs.get_ints("strides") == ones && attrs.get_ints("input_dilations") == ones;
}

// A dilated convolution is an ordinary one on each of the grids that its taps stay on.
struct Grids {
  explicit Grids(Node convolution) {
    const Ints dilations = convolution.attrs().get_ints("dilations");
    const Extents result = convolution.output().extents();
    down = dilations.end()[-2];
    across = dilations.back();
    images = result[0] * product_of(std::span(result).subspan(2, result.size() - 4));
    height = result.end()[-2];
    width = result.back();
  }

  // `x` is padded, and has its channels last. Each grid becomes an image.
  Value apart(Value x) const {
    const Extent channels = x.extent(-1);
    x = reshape(x, Extents{images, x.extent(-3), x.extent(-2), channels});
    if (down * across == 1) return x;
    const Extent rows = pieces_in(height, down) + 2;
    const Extent columns = pieces_in(width, across) + 2;
    x = padded_at_the_end(x, rows * down - x.extent(1), columns * across - x.extent(2));
    x = reshape(x, Extents{images, rows, down, columns, across, channels});
    return reshape(transpose(x, {0, 2, 4, 1, 3, 5}),
                   Extents{images * down * across, rows, columns, channels});
  }

  Value together(Value y) const {
    if (down * across == 1) return y;
    const Extent rows = y.extent(1);
    const Extent columns = y.extent(2);
    const Extent channels = y.extent(3);
    y = transpose(reshape(y, Extents{images, down, across, rows, columns, channels}),
                  {0, 3, 1, 4, 2, 5});
    y = reshape(y, Extents{images, rows * down, columns * across, channels});
    return slice(y, Extents(4), {images, height, width, channels}, Ints(4, 1));
  }

  int64_t down;
  int64_t across;
  Extent images;
  Extent height;  // Of the result.
  Extent width;
};

// Of a product, in multiples of what float32 does in the same time.
struct Rates {
  double multiplying = 1;
  double fetching = 1;
  double transform_cycles = cycles_per_transformed_vector;
};

// The side of an output tile, or 0 if a direct product would be as quick.
int64_t quickest_tile(Node convolution, const Ints& choices, Rates direct, Rates tiled,
                      const Hardware& hardware) {
  const Shape shape = convolution.input(1).shape();
  const Grids grids(convolution);
  const auto images = static_cast<double>(grids.images.hint());
  const int64_t height = typical(grids.height);
  const int64_t width = typical(grids.width);
  const double lanes = static_cast<double>(hardware.vector_bytes) / sizeof(float);
  const auto product = [&](double points, double rows, Rates rates) {
    return points * shape[0] * shape[1] *
           std::max(rows / (1.7 * lanes * rates.multiplying),
                    1 / (weights_per_cycle * rates.fetching));
  };
  double best = 0.85 * product(taps * taps, images * height * width, direct);
  int64_t chosen = 0;
  for (const int64_t tile : choices) {
    const double tiles = images * grids.down * ceil_div(height, tile * grids.down) * grids.across *
                         ceil_div(width, tile * grids.across);
    const auto points = static_cast<double>((tile + 2) * (tile + 2));
    const double cycles = product(points, tiles, tiled) +
                          points * tiles * (shape[0] + shape[1]) / lanes * tiled.transform_cycles;
    if (tiles == 0 || cycles >= best) continue;
    best = cycles;
    chosen = tile;
  }
  return chosen;
}

// The transforms multiply inputs by up to 4, weights by up to 9, and the sums by 4.
bool fits_integers(Value x, Value weights) {
  const double input = interval_of(x).size();
  const double weight = interval_of(weights).size();
  return 4 * input <= INT16_MAX && 9 * weight <= INT16_MAX &&
         4 * input * weight * taps * taps * static_cast<double>(weights.dims()[1]) <= INT32_MAX;
}

Value product_of_floats(Value left, Value weights, const WinogradTransforms& transforms,
                        Packer& packer) {
  const int64_t outputs = weights.dims()[0];
  const int64_t inputs = weights.dims()[1];
  // This only says where each filter starts. The packer puts the transformed filter in its place.
  const Value first_taps = slice(reshape(weights, {outputs, inputs, taps * taps}), Extents(3),
                                 {outputs, inputs, 1}, Ints(3, 1));
  const Value right = broadcast(transpose(reshape(first_taps, {outputs, inputs}), {1, 0}),
                                Extents{left.extent(-3), inputs, outputs});
  const Node product = left.graph().add_node("MatMul", {left, right});
  packer.transform_filter(product, transforms.filter_transform());
  return product.output();
}

// Into how many bands to cut each row of tiles, or 0 to multiply all tiles at once. A band has
// products of its own, so that one task takes it through all stages, and it stays in the cache.
int64_t bands_in_a_row(Extent rows, Extent across, int64_t points, Value weights,
                       const Hardware& hardware) {
  const int64_t outputs = weights.dims()[0];
  const int64_t inputs = weights.dims()[1];
  // Each band reads all weights.
  if (weights.dtype() != DType::Float32 || across.hint() < min_band_tiles ||
      4 * points * inputs * outputs > max_band_weight_bytes) {
    return 0;
  }
  const int64_t most = hardware.max_scratch_bytes() / (4 * points * std::max(inputs, outputs));
  if (most < min_band_tiles) return 0;
  const int64_t bands = is_symbolic(across) ? 1 : ceil_div(across.hint(), most);
  return 8 * rows.hint() * bands >= 7 * round_up(rows.hint() * bands, hardware.cores) ? bands : 0;
}

// Each of `points` is [images, down, across, inputs], and each result [images, down, across, 1,
// outputs]. `multiply` takes [..., points, tiles, inputs].
Values multiply_all_tiles(Values points, const std::function<Value(Value)>& multiply,
                          Marks& marks) {
  Extents shape = points[0].extents();
  const int64_t count = std::ssize(points);
  const Value product = multiply(
      reshape(stacked(points, 0, marks), Extents{count, shape[0] * shape[1] * shape[2], shape[3]}));
  shape = {shape[0], shape[1], shape[2], 1, product.extent(-1)};
  const Value all = reshape(product, Extents{count * shape[0], shape[1], shape[2], 1, shape[4]});
  for (int64_t point = 0; point < count; ++point)
    points[point] = slice(all, {point * shape[0], 0, 0, 0, 0}, shape, Ints(5, 1));
  return points;
}

// The same, but with a row of results for each band. A tile's points lie together, since so many
// streams that are far apart would share few sets of the L1 cache.
Values multiply_bands(Values points, int64_t bands, const std::function<Value(Value)>& multiply,
                      Marks& marks) {
  Extents shape = points[0].extents();
  shape = {shape[0], shape[1] * bands, *exact_quotient(shape[2], bands), 1, shape[3]};
  for (Value& point : points) point = reshape(point, shape);
  const Ints swapped{0, 1, 3, 2, 4};
  const Value left = stacked(points, 3, marks);
  const Value all = transpose(multiply(transpose(left, swapped)), swapped);
  marks.leaders.insert(*left.producer());
  marks.stored.insert(*all.producer());
  shape.back() = all.extent(-1);
  for (int64_t point = 0; point < std::ssize(points); ++point)
    points[point] = slice(all, {0, 0, 0, point, 0}, shape, Ints(5, 1));
  return points;
}

// `x` is padded already. It and the result have their channels last. `filters` are for integers.
Value winograd(Value x, Value weights, std::optional<NarrowWeights> filters, int64_t tile,
               Marks& marks, Packer& packer, const Hardware& hardware) {
  const WinogradTransforms transforms(x, tile);
  const int64_t side = tile + 2;
  const int64_t points = side * side;
  const Extent images = x.extent(0);
  const Extent height = x.extent(1) - 2;
  const Extent width = x.extent(2) - 2;
  const int64_t inputs = x.extent(3).pin();
  const int64_t outputs = weights.dims()[0];
  const Extent down = pieces_in(height, tile);
  Extent across = pieces_in(width, tile);
  const int64_t bands = bands_in_a_row(images * down, across, points, weights, hardware);
  if (bands > 1) across = round_up(across, bands);

  x = padded_at_the_end(x, down * tile - height, across * tile - width);
  Values square;
  for (int64_t point = 0; point < points; ++point) {
    square.push_back(slice(x, {0, point / side, point % side, 0}, {images, down, across, inputs},
                           {1, tile, tile, 1}));
  }
  square =
      in_both_directions(square, side, [&](const Values& line) { return transforms.input(line); });
  const bool has_integers = filters.has_value();
  for (Value& point : square) point = has_integers ? cast(point, DType::Int16) : point;
  const auto multiply = [&](Value left) {
    return has_integers ? product_of_transformed(left, std::move(*filters), outputs, packer)
                        : product_of_floats(left, weights, transforms, packer);
  };
  square = bands == 0 ? multiply_all_tiles(square, multiply, marks)
                      : multiply_bands(square, bands, multiply, marks);
  square =
      in_both_directions(square, side, [&](const Values& line) { return transforms.output(line); });
  for (Value& pixel : square) pixel = has_integers ? apply("ShiftRight", pixel, 2) : pixel;
  const Value tiles =
      reshape(stacked(square, 3, marks), Extents{images, down, across, tile, tile, outputs});
  const Value whole = reshape(transpose(tiles, {0, 1, 3, 2, 4, 5}),
                              Extents{images, down * tile, across * tile, outputs});
  return slice(whole, Extents(4), {images, height, width, outputs}, Ints(4, 1));
}

}  // namespace

std::optional<Value> convolve_by_winograd(Node convolution, const Values& operands, Marks& marks,
                                          Packer& packer, const KernelOptions& options) {
  if (!options.winograd || !is_wide_3x3(convolution)) return std::nullopt;
  const Value x = operands[0];
  const Value weights = operands[1];
  const Hardware& hardware = options.hardware;
  std::optional<NarrowWeights> filters;
  int64_t tile = 0;
  if (x.dtype() == DType::Float32 && weights.constant()) {
    tile = options.winograd_tile != 0 ? options.winograd_tile
                                      : quickest_tile(convolution, {2, 4}, {}, {}, hardware);
  } else if (x.dtype() == DType::Int32 && x.rank() == 4 && hardware.dots.bytes.empty() &&
             fits_integers(x, weights)) {
    filters = integer_filters(weights, packer);
    if (!filters) return std::nullopt;
    const bool multiplies_bytes =
        !hardware.dots.small_bytes.empty() &&
        (filters->codes.bits < 8 || centre_of_small_bytes(filters->codes));
    const Rates direct{multiplies_bytes ? speed_of_small_bytes : speed_of_shorts, 4};
    tile = quickest_tile(convolution, {2}, direct,
                         {speed_of_shorts, 2, cycles_per_transformed_integers}, hardware);
  }
  if (tile == 0) return std::nullopt;
  const Value padded = padded_input(x, convolution.attrs());
  // The transforms read each pixel's channels several times.
  if (lies_by_planes(x)) marks.stored.insert(*padded.producer());
  const Grids grids(convolution);
  const Value y =
      winograd(grids.apart(padded), weights, std::move(filters), tile, marks, packer, hardware);
  Extents shape = convolution.output().extents();
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return channels_first(reshape(grids.together(y), shape));
}

}  // namespace fusewright::cpu
