#include "schedule/tensor_cores.hpp"

#include <algorithm>

#include "schedule/access.hpp"

namespace fusewright::cuda {
namespace {

constexpr int block_warps = usual_block_threads / warp_threads;
// Of the depth, in one mma.
constexpr int slice_bytes = 32;

bool is_zero(const Stage& stage, ExprId id, const std::vector<Buffer>& buffers) {
  const Expr& expr = stage.body[id];
  if (expr.kind == Expr::Kind::Literal) return expr.number == 0;
  if (expr.op == Op::Cast) return is_zero(stage, expr.operands[0], buffers);
  if (expr.kind != Expr::Kind::Load) return false;
  const Tensor& constant = buffers[expr.buffer].constant;
  return constant && constant.elements() == 1 && constant.get_float(0) == 0;
}

// The most lanes, up to 16 bytes, in which the source can be copied along `var`; 0 if it cannot.
int copied_lanes(const Stage& stage, const Source& source, AtomId var) {
  const Expr& load = stage.body[source.load];
  const auto varies = [&](ExprId id) {
    return (stage.body[id].vars & stage.body.space[var].vars) != 0;
  };
  for (int lanes = 16 / bytes_of(load.dtype); lanes > 1; lanes /= 2) {
    if (divides(lanes, stage.extent(var)) && std::ranges::none_of(source.conditions, varies) &&
        is_vector(stage, load.index, load.guard, var, lanes)) {
      return lanes;
    }
  }
  return bytes_of(load.dtype) == 4 ? 1 : 0;
}

// The largest that does not waste much on the overhang.
int tile_for(int64_t size) {
  const int tile = std::max(power_of_two_for(size, max_tensor_tile), 16);
  const bool wastes = tile == max_tensor_tile &&
                      lowering::round_up(size, tile) * 7 > lowering::round_up(size, tile / 2) * 8;
  return wastes ? tile / 2 : tile;
}

// Tiles shrink until there is one for most multiprocessors.
int64_t choose_tiles(TensorProduct& how, const Stage& stage, const Choices& choices) {
  const int64_t rows = planned_size(stage.extent(how.slow.var));
  const int64_t columns = planned_size(stage.extent(how.fast.var));
  how.slow.size = tile_for(rows);
  how.fast.size = tile_for(columns);
  while (true) {
    const int64_t tiles =
        typical(how.batch.steps) * ceil_div(rows, how.slow.size) * ceil_div(columns, how.fast.size);
    int& larger = how.slow.size >= how.fast.size ? how.slow.size : how.fast.size;
    // A deep product is better shared along its depth, since small tiles read the operands often.
    const bool is_deep = choices.splits_depth && typical(how.depth.steps) >= min_depth_to_split;
    if (tiles * 3 >= choices.limits.multiprocessors * 2 || larger <= (is_deep ? 64 : 32))
      return tiles;
    larger /= 2;
  }
}

// Gives the bytes of shared memory.
int64_t choose_stages(TensorProduct& how, const Choices& choices) {
  how.warp_columns = std::min(how.fast.size, 32);
  how.warp_rows = std::max(std::min(how.slow.size, 32),
                           how.slow.size * how.fast.size / how.warp_columns / block_warps);
  const int planes =
      block_warps * how.warp_rows * how.warp_columns / (how.slow.size * how.fast.size);
  // Two blocks should fit on a multiprocessor.
  const int64_t room = std::clamp<int64_t>(choices.limits.shared_bytes / 2, 64 << 10, 96 << 10);
  const int64_t lines = how.slow.size + how.fast.size;
  const int64_t element = bytes_of(how.dtype);
  const bool is_shallow = surely_at_most(how.depth.steps * element, 64) || 3 * lines * 128 > room;
  const int64_t line_bytes = std::max(is_shallow ? 64 : 128, planes * slice_bytes);
  how.tile_depth = line_bytes / element;
  const int64_t steps =
      ceil_div(std::min<int64_t>(how.depth.steps.most(), 1 << 20), how.tile_depth);
  how.stages = std::clamp<int64_t>(std::min(room / (lines * line_bytes), steps + 1), 2, 4);
  return std::max<int64_t>(how.stages * lines * line_bytes,
                           planes * how.slow.size * (how.fast.size + 8) * 4);
}

}  // namespace

Source source_of(const Stage& stage, ExprId value, const std::vector<Buffer>& buffers) {
  Source source{stage.body[value].dtype};
  while (stage.body[value].kind != Expr::Kind::Load) {
    const Expr& expr = stage.body[value];
    if (expr.op == Op::Select && is_zero(stage, expr.operands[2], buffers)) {
      source.conditions.push_back(expr.operands[0]);
      value = expr.operands[1];
    } else if (expr.op == Op::Cast && expr.dtype == DType::Float32 &&
               is_half(stage.body[expr.operands[0]].dtype)) {
      value = expr.operands[0];
      source.dtype = stage.body[value].dtype;
    } else {
      return source;
    }
  }
  source.load = value;
  const ExprId guard = stage.body[value].guard;
  if (guard != none && std::ranges::count(source.conditions, guard) == 0)
    source.conditions.push_back(guard);
  return source;
}

TileOperand tile_operand(const Stage& stage, ExprId value, AtomId var, AtomId depth, DType dtype,
                         const std::vector<Buffer>& buffers) {
  TileOperand operand{var, value};
  const std::vector<ExprId> loads = loads_behind(stage, value);
  const auto runs_along = [&](AtomId along) {
    return std::ranges::any_of(
        loads, [&](ExprId id) { return is_contiguous(stage, stage.body[id].index, along); });
  };
  // A window's pixels are neighbours in memory even where its taps are too.
  const bool is_short = typical(stage.extent(depth)) < min_neighbours;
  operand.is_read_across =
      runs_along(depth) ? is_short && runs_along(var) : runs_along(var) || is_short;
  // ldmatrix transposes only elements of 16 bits.
  operand.is_across = operand.is_read_across && is_half(dtype);
  const bool may_be_wide = operand.is_across == operand.is_read_across;
  const AtomId along = operand.is_read_across ? var : depth;
  Source source = source_of(stage, value, buffers);
  const int lanes =
      source.load != none && source.dtype == dtype ? copied_lanes(stage, source, along) : 0;
  if (lanes > 0) {
    operand.load = source.load;
    operand.conditions = std::move(source.conditions);
  }
  if (may_be_wide)
    operand.lanes = lanes > 0 ? lanes : common_lanes(stage, loads, along, 16 / bytes_of(dtype));
  return operand;
}

int64_t planned_size(Extent extent) {
  return std::max(typical(extent), std::min(extent.most(), min_planned_symbolic_size));
}

Parts share_tiles(Extent tiles, Extent most, int64_t floats_a_part, const Choices& choices) {
  const int64_t blocks = 2 * choices.limits.multiprocessors;
  if (!choices.splits_depth || most.most() < 2 || tiles.least() > blocks / 2) return {};
  const Extent count = max(min(floor_div(blocks, tiles), most), 1);
  if (count == 1) return {};
  return {
      .count = count,
      .floats = std::min(std::min(tiles.most(), blocks) * std::min(count.most(), blocks), blocks) *
                floats_a_part,
      .counters = std::min(tiles.most(), blocks / 2)};
}

std::optional<DType> tensor_core_type(const Stage& stage, const std::vector<Buffer>& buffers,
                                      const Choices& choices) {
  const lowering::Product& product = *stage.product();
  if (!choices.has_tensor_cores() || product.accumulator != DType::Float32) return std::nullopt;
  const DType left = source_of(stage, product.left.value, buffers).dtype;
  if (is_half(left) && left == source_of(stage, product.right.value, buffers).dtype) return left;
  return choices.allows_tf32 ? std::optional(DType::Float32) : std::nullopt;
}

std::optional<Mapping> map_tensor_product(const Stage& stage, const std::vector<Buffer>& buffers,
                                          const Choices& choices) {
  const std::optional<DType> dtype = tensor_core_type(stage, buffers, choices);
  if (!dtype) return std::nullopt;
  const lowering::Product& product = *stage.product();
  const auto operand = [&](const lowering::Product::Operand& given, AtomId var) {
    const ExprId value = stage.body[given.narrow].dtype == *dtype ? given.narrow : given.value;
    return tile_operand(stage, value, var, product.k.back(), *dtype, buffers);
  };
  TensorProduct how{*dtype, scalar_loop(stage, stage.loops), scalar_loop(stage, product.k),
                    operand(product.left, product.m), operand(product.right, product.n)};
  const AffineExpr& stored = stage.statements[0].offset;
  if (!is_contiguous(stage, stored, product.n) && stored.scale_of(product.n) != 0)
    std::swap(how.slow, how.fast);
  how.lanes = std::min(lanes_along(stage, how.fast.var, buffers), 8);
  const int64_t planned_tiles = choose_tiles(how, stage, choices);

  Mapping mapping{.how = {}, .name = "tensor cores"};
  mapping.shared_bytes = choose_stages(how, choices);
  const Extent tiles = how.batch.steps * tiles_in(stage.extent(how.slow.var), how.slow.size) *
                       tiles_in(stage.extent(how.fast.var), how.fast.size);
  if (!tiles.number() || planned_tiles * 2 <= choices.limits.multiprocessors) {
    const int64_t most = std::min(typical(how.depth.steps) / min_depth_a_part, max_depth_parts);
    mapping.parts = share_tiles(tiles, most, how.slow.size * how.fast.size, choices);
  }
  if (mapping.parts.count != 1) mapping.name += " in parts";
  mapping.tasks = tiles * mapping.parts.count;
  mapping.how = std::move(how);
  return mapping;
}

}  // namespace fusewright::cuda
