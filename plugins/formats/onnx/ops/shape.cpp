#include <algorithm>

#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

Results identity(Call& call) {
  if (call.input_count() == 0) fail("input 0 is missing");
  return call.item(0);
}

Results reshape_to(Call& call) {
  const Value x = call.input(0);
  const Shape asked = call.known_ints(1);
  const bool zero_copies = !call.flag("allowzero");
  const auto reject = [&] { fail("the shape ", x.shape(), " cannot be reshaped to ", asked); };
  Shape shape = asked;
  int64_t* inferred = nullptr;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 0 && zero_copies) {
      if (axis >= x.rank()) reject();
      shape[axis] = x.dims()[axis];
    } else if (shape[axis] < 0) {
      if (shape[axis] != -1 || inferred != nullptr) reject();
      inferred = &shape[axis];
      *inferred = 1;
    }
  }
  if (inferred != nullptr) {
    const int64_t others = checked_product(shape);
    if (others == 0) reject();
    *inferred = x.elements() / others;
  }
  if (checked_product(shape) != x.elements()) reject();
  return reshape(x, shape);
}

Results flatten(Call& call) {
  const Value x = call.input(0);
  const int64_t given = call.get_int("axis", 1);
  const int64_t axis = given == x.rank() ? given : axis_index(given, x.rank());
  return reshape(x,
                 {checked_product(x.dims().first(axis)), checked_product(x.dims().subspan(axis))});
}

Results squeeze(Call& call) {
  const Value x = call.input(0);
  const Ints axes = axis_indices(call.moved_ints("axes", 1, 13).value_or(Ints{}), x.rank());
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t extent = x.dims()[axis];
    const bool named = std::ranges::count(axes, axis) > 0;
    if (named && extent != 1) fail("axis ", axis, " of the shape ", x.shape(), " is not 1");
    if (axes.empty() ? extent != 1 : !named) shape.push_back(extent);
  }
  return reshape(x, shape);
}

Results unsqueeze(Call& call) {
  const Value x = call.input(0);
  const std::optional<Ints> given = call.moved_ints("axes", 1, 13);
  if (!given) fail("the axes are missing");
  Ints axes = axis_indices(*given, x.rank() + std::ssize(*given));
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Results transpose_axes(Call& call) {
  const Value x = call.input(0);
  Ints reversed = count_from(0, x.rank());
  std::ranges::reverse(reversed);
  return permuted(x, call.get_ints("perm", reversed));
}

// Both shapes broadcast, so a 1 that is asked for keeps x's extent.
Results expand(Call& call) {
  const Value x = call.input(0);
  const Shape asked = call.known_ints(1);
  Shape shape = joined(Shape(std::max<int64_t>(x.rank() - std::ssize(asked), 0), 1), asked);
  const auto aligned = std::span(shape).last(x.rank());
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (aligned[axis] == 1) aligned[axis] = x.dims()[axis];
  return broadcast(x, shape);
}

Results tile(Call& call) {
  const Value x = call.input(0);
  const Ints repeats = call.known_ints(1);
  expect_count(repeats.size(), x.rank(), "repeats");
  Shape spaced;
  Shape repeated;
  Shape merged;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t extent = x.dims()[axis];
    merged.push_back(checked_mul(extent, repeats[axis]));
    const bool needs_own_axis = extent != 1 && repeats[axis] != 1;
    if (needs_own_axis) {
      spaced.push_back(1);
      repeated.push_back(repeats[axis]);
    }
    spaced.push_back(extent);
    repeated.push_back(needs_own_axis ? extent : merged.back());
  }
  return reshape(broadcast(reshape(x, spaced), repeated), merged);
}

Results join(Call& call) {
  Values parts = call.all_inputs();
  // PyTorch lets an empty vector stand beside tensors of any rank, and its exporter keeps it.
  const auto placeholder = [](Value part) { return part.rank() == 1 && part.elements() == 0; };
  if (std::ranges::any_of(parts, [](Value part) { return part.rank() > 1; }))
    std::erase_if(parts, placeholder);
  return concat(parts, call.get_int("axis"));
}

Results split(Call& call) {
  const Value x = call.input(0);
  const int64_t axis = axis_index(call.get_int("axis", 0), x.rank());
  const int64_t extent = x.dims()[axis];
  const auto count = static_cast<int64_t>(call.output_count());
  if (count == 0 || call.get_int("num_outputs", count) != count)
    fail("it has ", count, " outputs, which is not the number of parts");
  Ints sizes = call.moved_ints("split", 1, 13).value_or(Ints{});
  if (sizes.empty()) {
    if (call.opset() < 18 && extent % count != 0)
      fail("an axis of ", extent, " does not split into ", count, " equal parts");
    const int64_t size = ceil_div(extent, count);
    for (int64_t i = 0; i < count; ++i)
      sizes.push_back(std::clamp<int64_t>(extent - i * size, 0, size));
  }
  expect_count(sizes.size(), count, "split");
  return split_axis(x, axis, sizes);
}

Results strided_slice(Call& call) {
  const Value x = call.input(0);
  const std::optional<Ints> starts = call.moved_ints("starts", 1, 10);
  const std::optional<Ints> ends = call.moved_ints("ends", 2, 10);
  if (!starts || !ends) fail("the starts or the ends are missing");
  const int64_t count = std::ssize(*starts);
  const Ints axes =
      axis_indices(call.moved_ints("axes", 3, 10).value_or(count_from(0, count)), x.rank());
  const Ints steps = call.opset() >= 10 && call.item(4) ? call.known_ints(4) : Ints(count, 1);
  expect_count(ends->size(), count, "ends");
  expect_count(axes.size(), count, "axes");
  expect_count(steps.size(), count, "steps");

  Ints firsts(x.rank(), 0);
  Ints strides(x.rank(), 1);
  Shape shape = x.shape();
  for (int64_t i = 0; i < count; ++i) {
    if (steps[i] == 0) fail("a step is 0");
    const int64_t extent = shape[axes[i]];
    if (extent == 0) continue;
    const int64_t step = std::clamp(steps[i], -extent, extent);
    const int64_t backward = step < 0 ? 1 : 0;
    const auto place = [&](int64_t index, int64_t lowest) {
      return std::clamp(index < 0 ? index + extent : index, lowest, extent - backward);
    };
    const int64_t first = place((*starts)[i], 0);
    const int64_t distance = place((*ends)[i], -backward) - first;
    const int64_t length = ceil_div(step < 0 ? -distance : distance, std::abs(step));
    firsts[axes[i]] = first;
    strides[axes[i]] = length > 1 ? step : 1;
    shape[axes[i]] = std::max<int64_t>(length, 0);
  }
  return slice(x, firsts, strides, shape);
}

// Where each element of a padded axis comes from, for the modes that repeat the data.
Value padding_sources(Graph graph, std::string_view mode, int64_t extent, int64_t low,
                      int64_t high) {
  if (extent == 0) fail("an empty axis cannot be padded in mode ", mode);
  const Value position = iota(graph, checked_add(extent, checked_add(low, high))) - low;
  if (mode == "edge" || extent == 1) return apply("Min", apply("Max", position, 0.0), extent - 1);
  if (mode == "wrap") return apply("Rem", position + ceil_div(low, extent) * extent, extent);
  const int64_t period = 2 * (extent - 1);
  const Value phase = apply("Rem", apply("Abs", position), period);
  return apply("Min", phase, period - phase);
}

Results pad_edges(Call& call) {
  Value x = call.input(0);
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Ints pads = call.moved_ints("pads", 1, 11).value_or(Ints{});
  const bool some_axes = call.opset() >= 18 && call.item(3);
  const Ints axes =
      some_axes ? axis_indices(call.known_ints(3), x.rank()) : count_from(0, x.rank());
  expect_count(pads.size(), 2 * std::ssize(axes), "pads");
  Ints low(x.rank(), 0);
  Ints high(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    low[axes[i]] = pads[i];
    high[axes[i]] = pads[axes.size() + i];
  }
  Value fill =
      call.opset() < 11 ? scalar_like(x, call.get_float("value", 0)) : call.optional_input(2);
  fill = fill && fill.elements() > 0 ? reshape(fill, {}) : scalar_like(x, 0);
  if (mode == "constant") return pad(x, fill, low, high);

  const auto cropping = [](Ints amounts) {
    for (int64_t& amount : amounts) amount = std::min<int64_t>(amount, 0);
    return amounts;
  };
  x = pad(x, fill, cropping(low), cropping(high));
  for (const int64_t axis : axes) {
    const int64_t before = std::max<int64_t>(low[axis], 0);
    const int64_t after = std::max<int64_t>(high[axis], 0);
    if (before == 0 && after == 0) continue;
    x = gather(x, padding_sources(call.graph(), mode, x.dims()[axis], before, after), axis);
  }
  return x;
}

Results center_crop_pad(Call& call) {
  const Value x = call.input(0);
  const Ints axes = axis_indices(call.get_ints("axes", count_from(0, x.rank())), x.rank());
  const Ints extents = call.known_ints(1);
  expect_count(extents.size(), std::ssize(axes), "shape");
  Ints low(x.rank(), 0);
  Ints high(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = checked_add(extents[i], -x.dims()[axes[i]]);
    low[axes[i]] = growth / 2;
    high[axes[i]] = growth - growth / 2;
  }
  return pad(x, scalar_like(x, 0), low, high);
}

int64_t block_size(Call& call) {
  expect_rank(call.input(0), 4, 4);
  const int64_t block = call.get_int("blocksize");
  if (block < 1) fail("the block size is ", block);
  return block;
}

Results depth_to_space(Call& call) {
  const int64_t block = block_size(call);
  const Value x = call.input(0);
  const Shape in = x.shape();
  const int64_t depth = in[1] / checked_mul(block, block);
  const Value blocks =
      call.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? transpose(reshape(x, {in[0], block, block, depth, in[2], in[3]}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {in[0], depth, block, block, in[2], in[3]}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {in[0], depth, checked_mul(in[2], block), checked_mul(in[3], block)});
}

Results space_to_depth(Call& call) {
  const int64_t block = block_size(call);
  const Value x = call.input(0);
  const Shape in = x.shape();
  const int64_t depth = checked_mul(in[1], checked_mul(block, block));
  const Value blocks = reshape(x, {in[0], in[1], in[2] / block, block, in[3] / block, block});
  const bool channel_first = call.opset() >= 28 && call.choice("mode", {"DCR", "CRD"}) == "CRD";
  return reshape(transpose(blocks, channel_first ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 3, 5, 1, 2, 4}),
                 {in[0], depth, in[2] / block, in[3] / block});
}

}  // namespace

Family shape_family() {
  return {"Shapes",
          {
              {"CenterCropPad", 18, center_crop_pad, "Known: `shape`."},
              {"Concat", 4, join},
              {"DepthToSpace", 1, depth_to_space},
              {"Expand", 8, expand, "Known: `shape`."},
              {"Flatten", 1, flatten},
              {"Identity", 1, identity},
              {"Pad", 2, pad_edges, "Known: `pads`, `axes`."},
              {"Reshape", 5, reshape_to, "Known: `shape`."},
              {"Slice", 1, strided_slice, "Known: `starts`, `ends`, `axes`, `steps`."},
              {"SpaceToDepth", 1, space_to_depth},
              {"Split", 2, split, "Known: `split`."},
              {"Squeeze", 1, squeeze, "Known: `axes`."},
              {"Tile", 6, tile, "Known: `repeats`."},
              {"Transpose", 1, transpose_axes},
              {"Unsqueeze", 1, unsqueeze, "Known: `axes`."},
          }};
}

}  // namespace fusewright::onnx
