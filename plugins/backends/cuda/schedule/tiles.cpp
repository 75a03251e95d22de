#include "schedule/tiles.hpp"

#include <algorithm>

#include "schedule/access.hpp"

namespace fusewright::cuda {
namespace {

TiledProduct::Side side_of(const Stage& stage, AtomId var, ExprId operand) {
  TiledProduct::Side side{var, operand};
  side.thread_tile = power_of_two_for(
      ceil_div(typical(stage.extent(var)), TiledProduct::threads_a_side), max_thread_tile);
  const std::vector<ExprId> loads = loads_behind(stage, operand);
  side.is_read_in_depth = std::ranges::none_of(
      loads, [&](ExprId id) { return is_contiguous(stage, stage.body[id].index, var); });
  side.read_lanes =
      common_lanes(stage, loads, side.is_read_in_depth ? stage.product()->k.back() : var, 8);
  return side;
}

}  // namespace

int square_pitch(const Transpose& transpose, DType dtype) {
  return transpose.side + static_cast<int>(ceil_div(4, bytes_of(dtype)));
}

std::optional<Mapping> map_transpose(const Stage& stage, const std::vector<Buffer>& buffers) {
  if (stage.serial != 0 || stage.has(Statement::Kind::Update)) return std::nullopt;
  Vars wide = stage.loops;
  std::erase_if(wide,
                [&](AtomId var) { return typical(stage.extent(var)) < min_transposed_extent; });
  const auto written = std::ranges::find_if(
      wide, [&](AtomId var) { return is_contiguous(stage, stage.statements[0].offset, var); });
  if (written == wide.end()) return std::nullopt;
  Transpose how{.rest = {}, .write_var = *written};
  how.write_lanes = lanes_along(stage, how.write_var, buffers);
  how.side = how.write_lanes > 4 ? 64 : 32;
  int64_t bytes = 0;
  for (const ExprId id : stage.live.exprs) {
    const Expr& load = stage.body[id];
    if (load.kind != Expr::Kind::Load || std::abs(typical(load.index.scale_of(how.write_var))) <= 2)
      continue;
    const auto read = std::ranges::find_if(
        wide, [&](AtomId var) { return is_contiguous(stage, load.index, var); });
    const int64_t square = bytes_of(load.dtype) * how.side * square_pitch(how, load.dtype);
    if (read == wide.end() || *read == how.write_var || bytes + square > max_shared_bytes ||
        (how.read_var != none && how.read_var != *read)) {
      continue;
    }
    how.read_var = *read;
    how.loads.push_back(id);
    bytes += square;
  }
  if (how.loads.empty()) return std::nullopt;
  how.read_lanes = common_lanes(stage, how.loads, how.read_var, 8);
  Vars rest = stage.loops;
  std::erase(rest, how.read_var);
  std::erase(rest, how.write_var);
  how.rest = scalar_loop(stage, std::move(rest));
  const Extent tasks = how.rest.steps * tiles_in(stage.extent(how.read_var), how.side) *
                       tiles_in(stage.extent(how.write_var), how.side);
  return Mapping{std::move(how), "tiled transpose", tasks, bytes};
}

int tile_pitch(const TiledProduct::Side& side) {
  return side.thread_tile * TiledProduct::threads_a_side + 4;
}

Mapping map_tiled_product(const Stage& stage) {
  const lowering::Product& loops = *stage.product();
  TiledProduct how{scalar_loop(stage, stage.loops), scalar_loop(stage, loops.k),
                   side_of(stage, loops.m, loops.left.value),
                   side_of(stage, loops.n, loops.right.value)};
  const Statement& store = stage.statements[0];
  if (store.offset.scale_of(loops.n).hint() > 1) std::swap(how.slow, how.fast);
  how.lanes = how.fast.thread_tile;
  while (!divides(how.lanes, stage.extent(how.fast.var))) how.lanes /= 2;

  Extent tasks = how.batch.steps;
  int64_t elements = 0;
  for (const TiledProduct::Side& side : {how.slow, how.fast}) {
    tasks *= tiles_in(stage.extent(side.var), side.thread_tile * TiledProduct::threads_a_side);
    elements += TiledProduct::tile_depth * tile_pitch(side);
  }
  return {std::move(how), "tiled matmul", tasks, elements * bytes_of(loops.accumulator)};
}

}  // namespace fusewright::cuda
