#include "units.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace fusewright::ascend {
namespace {

// A guess at what it costs to emulate another type on a unit that has only float16.
constexpr double kEmulationFactor = 4;

Type tile_type(const Work& work) {
  return {work.kernel.type(work.step.results[0]).dtype, work.box.size};
}

Tensor dense_copy(DType dtype, const Box& box, const View& from) {
  const Tensor tile(Type{dtype, box.size});
  copy_box(box, from, View::of(tile, box));
  return tile;
}

Tensor operand_tile(const Work& work, const std::vector<View>& operands, size_t i) {
  return dense_copy(work.kernel.type(work.step.operands[i]).dtype, work.regions[i], operands[i]);
}

Tensor zeros(const Type& type) {
  const Tensor tile(type);
  std::memset(tile.data(), 0, tile.bytes());
  return tile;
}

Tensor iota(const Work& work) {
  const int64_t axis = work.step.axes[0];
  const Tensor line(Type{DType::Int64, {work.box.size[axis]}});
  for (int64_t i = 0; i < work.box.size[axis]; ++i)
    line.data<int64_t>()[i] = work.box.start[axis] + i;
  const DType dtype = tile_type(work).dtype;
  const Tensor values = converted(work.kernel, line, dtype);
  Layout layout{-work.box.start[axis], Ints(work.box.size.size())};
  layout.strides[axis] = 1;
  return dense_copy(dtype, work.box, {values.data<std::byte>(), bytes_of(dtype), layout});
}

uint64_t mix(uint64_t z) {
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z ^ z >> 31;
}

// By the formula of docs/primitives.md, since each number depends on its place in the whole value.
Tensor random_numbers(const Work& work, const std::vector<View>& operands) {
  constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;
  const uint64_t counter = operands.empty() ? 0 : operand_tile(work, operands, 0).get_int(0);
  const uint64_t key = mix(work.step.node.attrs().get_int("seed") + kGolden * counter);
  Layout place{0, dense_strides(work.kernel.shape(work.step.results[0]))};
  place.offset = place.at(work.box.start);
  const Tensor tile(tile_type(work));
  const int digits = tile.dtype() == DType::Float32 ? 24 : 53;
  Ints position(work.box.size.size());
  int64_t next = 0;
  do {
    const uint64_t bits = mix(key + kGolden * (place.at(position) + 1));
    tile.set_float(next++, std::ldexp(static_cast<double>(bits >> (64 - digits)), -digits));
  } while (advance(position, work.box.size));
  return tile;
}

Tensor reshaped(const Work& work, const std::vector<View>& operands) {
  const Tensor x = operand_tile(work, operands, 0);
  const Box& region = work.regions[0];
  const Shape& from = work.kernel.shape(work.step.operands[0]);
  const Shape& to = work.kernel.shape(work.step.results[0]);
  const Ints tile_strides = dense_strides(region.size);
  Layout layout{0, Ints(to.size())};
  for (const AxisGroup& group : work.step.axis_groups) {
    int64_t stride = tile_strides[group.from_end - 1];
    int64_t first = 0;
    for (size_t axis = group.from_begin; axis < group.from_end; ++axis)
      first = first * from[axis] + region.start[axis];
    layout.offset -= first * stride;
    for (size_t axis = group.to_end; axis-- > group.to_begin; stride *= to[axis])
      layout.strides[axis] = stride;
  }
  return dense_copy(x.dtype(), work.box, {x.data<std::byte>(), operands[0].width, layout});
}

// Pad and Concat: each operand is copied to its place.
Tensor assembled(const Work& work, const std::vector<View>& operands) {
  const bool pads = work.step.kind == Kind::Pad;
  const Tensor tile(tile_type(work));
  const View whole = View::of(tile, work.box);
  Ints origin = pads ? work.step.low : Ints(work.box.size.size());
  if (pads) {
    View fill = operands[1];
    fill.layout.strides.assign(origin.size(), 0);
    copy_box(work.box, fill, whole);
  }
  for (size_t i = 0; i < (pads ? 1 : operands.size()); ++i) {
    View place = whole;
    place.layout.offset = whole.layout.at(origin);
    copy_box(work.regions[i], operands[i], place);
    if (pads) break;
    const int64_t axis = work.step.axes[0];
    origin[axis] += work.kernel.shape(work.step.operands[i])[axis];
  }
  return tile;
}

// One transfer for each index.
Tensor gathered(const Work& work, const std::vector<View>& operands) {
  const int64_t axis = work.step.axes[0];
  const int64_t batch = work.step.batch_dims;
  const Tensor indices = operand_tile(work, operands, 1);
  const Ints index_strides = dense_strides(work.regions[1].size);
  const int64_t leading = axis + std::ssize(index_strides) - batch;
  const Shape outer(work.box.size.begin(), work.box.size.begin() + leading);
  Layout index_place{0, Ints(leading)};
  for (int64_t i = 0; i < std::ssize(index_strides); ++i)
    index_place.strides[i < batch ? i : i - batch + axis] = index_strides[i];

  const Tensor tile(tile_type(work));
  Box row = work.regions[0];
  for (int64_t i = 0; i <= axis; ++i) row.size[i] = 1;
  View target = View::of(tile, row);
  const Layout row_layout{0, target.layout.strides};
  const int64_t extent = work.regions[0].size[axis];
  Ints position(leading);
  int64_t done = 0;
  do {
    const int64_t index = indices.get_int(index_place.at(position));
    row.start[axis] = index < 0 && is_signed(indices.dtype()) ? index + extent : index;
    if (row.start[axis] < 0 || row.start[axis] >= extent)
      fail("Gather: index ", index, " is out of range for an axis of ", extent, " elements");
    for (int64_t i = 0; i < axis; ++i) row.start[i] = work.box.start[i] + position[i];
    target.layout.offset = done++ * row.elements() - row_layout.at(row.start);
    copy_box(row, operands[0], target);
  } while (advance(position, outer));
  return tile;
}

Tensor reduced_part(const Work& work, const std::vector<View>& operands) {
  const Tensor x = operand_tile(work, operands, operands.size() - 1);
  const DType wide = accumulator_type(x.dtype());
  const Attrs attrs{{"kind", work.step.node.attrs().get_string("kind", "sum")},
                    {"axes", work.step.axes}};
  const Tensor part = evaluate(work.kernel, "Reduce", {converted(work.kernel, x, wide)}, attrs)[0];
  return part.view({wide, work.box.size});
}

// How the sum of a contraction is cut, so that a slab of both operands fits L1.
struct Depth {
  explicit Depth(const Work& work) {
    const bool is_conv = work.step.kind == Kind::Conv;
    const std::vector<Box>& regions = work.regions;
    axes = {is_conv ? 1 : regions[0].size.size() - 1, is_conv ? 1 : regions[1].size.size() - 2};
    extent = regions[1].size[axes[1]];
    if (extent == 0) return;
    groups = regions[0].size[axes[0]] / extent;
    least = groups > 1 ? extent : 1;
    const int64_t width = bytes_of(tile_type(work).dtype);
    for (size_t i = 0; i < 2; ++i) bytes[i] = regions[i].elements() / extent * width;
  }

  std::array<size_t, 2> axes{};
  std::array<int64_t, 2> bytes{};  // For one term of the sum.
  int64_t extent = 0;
  int64_t groups = 1;
  int64_t least = 0;
};

// The padding that makes the operand's region give exactly the tile.
Attrs conv_attrs(const Work& work, int64_t groups) {
  const Step& step = work.step;
  const Box& x = work.regions[0];
  Ints low;
  Ints high;
  for (size_t i = 0; i < step.strides.size(); ++i) {
    const size_t axis = i + 2;
    const int64_t begin = work.box.start[axis] * step.strides[i] - step.low[i];
    const int64_t span = (work.box.size[axis] - 1) * step.strides[i] +
                         (work.regions[1].size[axis] - 1) * step.dilations[i] + 1;
    const int64_t held = x.size[axis] == 0 ? 0 : (x.size[axis] - 1) * step.input_dilations[i] + 1;
    low.push_back(x.start[axis] * step.input_dilations[i] - begin);
    high.push_back(span - held - low.back());
  }
  Attrs attrs = step.node.attrs();
  attrs.set("low", low);
  attrs.set("high", high);
  attrs.set("groups", groups);
  return attrs;
}

Tensor contracted(const Work& work, const std::vector<View>& operands, const Chip& chip,
                  std::byte* l1) {
  const Depth depth(work);
  const Type type = tile_type(work);
  if (depth.extent == 0) return zeros(type);
  const Attrs attrs = work.step.kind == Kind::Conv ? conv_attrs(work, depth.groups) : Attrs();
  const int64_t room = (chip.l1_bytes - chip.alignment) / (depth.bytes[0] + depth.bytes[1]);
  Tensor total;
  for (int64_t first = 0; first < depth.extent; first += room) {
    const int64_t count = std::min(room, depth.extent - first);
    std::vector<Tensor> slabs;
    for (size_t i = 0; i < 2; ++i) {
      Box slab = work.regions[i];
      slab.start[depth.axes[i]] += first;
      slab.size[depth.axes[i]] = i == 0 ? count * depth.groups : count;
      std::byte* place = i == 0 ? l1 : l1 + chip.aligned(depth.bytes[0] * count);
      const Tensor held = Tensor::wrap({type.dtype, slab.size}, place);
      copy_box(slab, operands[i], View::of(held, slab));
      slabs.push_back(converted(work.kernel, held, accumulator_type(type.dtype)));
    }
    const Tensor part = evaluate(work.kernel, work.step.node.op(), slabs, attrs)[0];
    total = total ? evaluate(work.kernel, "Add", {total, part})[0] : part;
  }
  return converted(work.kernel, total, type.dtype);
}

bool has_only_float16(const Step& step, const Chip& chip) {
  if (step.is_contraction()) return chip.float16_cube;
  if (step.kind == Kind::Reduce)
    return chip.float16_max_min_reduction && step.node.attrs().get_string("kind", "")[0] == 'm';
  const std::string_view op = step.node.op();
  return chip.float16_exp_log_compare &&
         (op == "Exp" || op == "Log" || op == "Equal" || op == "Less" || op == "LessEqual");
}

}  // namespace

std::vector<Tensor> evaluate(const Kernel& kernel, std::string_view op,
                             const std::vector<Tensor>& operands, const Attrs& attrs) {
  const OwnedGraph graph(kernel.body.host());
  Values inputs;
  for (const Tensor& operand : operands)
    inputs.push_back(graph.add_input(text("tile", inputs.size()), operand.type()));
  return graph.add_node(op, inputs, attrs).evaluate(operands);
}

Tensor converted(const Kernel& kernel, const Tensor& tile, DType to) {
  return tile.dtype() == to ? tile : evaluate(kernel, "Cast", {tile}, {{"to", to}})[0];
}

std::vector<Tensor> compute(const Work& work, const std::vector<View>& operands, const Chip& chip,
                            std::byte* l1) {
  const Step& step = work.step;
  switch (step.kind) {
    case Kind::Clean: return {zeros(tile_type(work))};
    case Kind::Iota: return {iota(work)};
    case Kind::Random: return {random_numbers(work, operands)};
    case Kind::Reshape: return {reshaped(work, operands)};
    case Kind::Pad:
    case Kind::Concat: return {assembled(work, operands)};
    case Kind::Gather: return {gathered(work, operands)};
    case Kind::MatMul:
    case Kind::Conv: return {contracted(work, operands, chip, l1)};
    case Kind::Transpose:
    case Kind::Broadcast:
    case Kind::Slice:
    case Kind::Window: {
      View moved = operands[0];
      moved.layout = restride(work.kernel, step, moved.layout);
      return {dense_copy(tile_type(work).dtype, work.box, moved)};
    }
    default: break;
  }
  if (step.partial_sink != kNone) return {reduced_part(work, operands)};
  std::vector<Tensor> tiles(operands.size());
  for (size_t i = 0; i < tiles.size(); ++i) tiles[i] = operand_tile(work, operands, i);
  return evaluate(work.kernel, step.node.op(), tiles, step.node.attrs());
}

int64_t least_l1_bytes(const Work& work, const Chip& chip) {
  const Depth depth(work);
  return (depth.bytes[0] + depth.bytes[1]) * depth.least + chip.alignment;
}

double estimate_cycles(const Work& work, const Chip& chip) {
  const Step& step = work.step;
  const int slot = step.operands.empty() ? step.results[0] : step.operands.back();
  const DType dtype = work.kernel.type(slot).dtype;
  const double factor =
      dtype != DType::Float16 && has_only_float16(step, chip) ? kEmulationFactor : 1;
  auto elements = static_cast<double>(work.box.elements());
  if (step.is_contraction()) {
    const Box& right = work.regions[1];
    const int64_t terms =
        step.kind == Kind::Conv ? right.elements() / right.size[0] : work.regions[0].size.back();
    return factor * elements * static_cast<double>(terms) /
           static_cast<double>(chip.cube_multiply_adds);
  }
  if (step.kind == Kind::Reduce) elements = static_cast<double>(work.regions.back().elements());
  return factor * elements * static_cast<double>(bytes_of(dtype)) /
         static_cast<double>(chip.vector_bytes);
}

}  // namespace fusewright::ascend
