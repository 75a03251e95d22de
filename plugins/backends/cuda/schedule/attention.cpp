#include "schedule/attention.hpp"

#include <algorithm>

#include "schedule/access.hpp"
#include "schedule/tensor_cores.hpp"

namespace fusewright::cuda {
namespace {

constexpr int max_head_size = 128;

// Tensor cores take the queries as they are, so a factor that is the same along a query goes to the
// dots.
bool choose_operands(FusedAttention& how, const Stage& stage, const std::vector<Buffer>& buffers) {
  const lowering::Attention& form = *stage.attention();
  const lowering::Attention::Dots& dots = form.dots[0];
  how.dtype = stage.body[dots.key].dtype;
  ExprId query = dots.query;
  if (const Expr& scaled = stage.body[query];
      (scaled.op == Op::Mul || scaled.op == Op::Div) &&
      (stage.body[scaled.operands[1]].vars & stage.body.space[dots.depth].vars) == 0) {
    how.scaling = std::exchange(query, scaled.operands[0]);
  }
  if (!is_half(how.dtype) || stage.body[form.value].dtype != how.dtype ||
      source_of(stage, query, buffers).dtype != how.dtype) {
    return false;
  }
  how.queries = tile_operand(stage, query, form.m, dots.depth, how.dtype, buffers);
  how.keys = tile_operand(stage, dots.key, form.key, dots.depth, how.dtype, buffers);
  how.values = tile_operand(stage, form.value, form.n, form.key, how.dtype, buffers);
  return !how.keys.is_across && how.values.is_across;
}

}  // namespace

ExprId attention_result(const Stage& stage, int64_t part) {
  for (const ExprId id : stage.live.exprs) {
    if (stage.body[id].kind == Expr::Kind::Product && stage.body[id].number == part) return id;
  }
  return none;
}

std::optional<Mapping> map_attention(const Stage& stage, const std::vector<Buffer>& buffers,
                                     int threads, const Choices& choices) {
  const lowering::Attention& form = *stage.attention();
  if (!form.has_softmax || form.dots.size() != 1 ||
      attention_result(stage, lowering::Attention::peak) != none ||
      attention_result(stage, lowering::Attention::total) != none) {
    return std::nullopt;
  }
  const int64_t depth = stage.extent(form.dots[0].depth).most();
  const int64_t width = stage.extent(form.n).most();
  if (depth > max_head_size || width > max_head_size) return std::nullopt;
  FusedAttention how{.heads = scalar_loop(stage, stage.loops)};
  how.tile_depth = std::max(power_of_two_for(depth, max_head_size), 16);
  how.tile_width = std::max(power_of_two_for(width, max_head_size), 16);
  how.uses_tensor_cores = choices.has_tensor_cores() && choose_operands(how, stage, buffers);
  if (!how.uses_tensor_cores && stage.extent(form.m).most() > max_few_rows) return std::nullopt;

  how.tile_rows = how.uses_tensor_cores ? threads / 2 : 1;
  how.tile_keys = how.uses_tensor_cores ? 64 : threads;
  how.queries.size = how.tile_rows;
  how.keys.size = how.tile_keys;
  how.values.size = how.tile_width;
  how.lanes = how.uses_tensor_cores ? std::min(lanes_along(stage, form.n, buffers), 8) : 1;
  const int64_t parked = how.tile_rows * (how.tile_width + 8);
  const int64_t operand_bytes = how.uses_tensor_cores
                                    ? 2 * (how.tile_rows * how.tile_depth +
                                           2 * how.tile_keys * (how.tile_depth + how.tile_width))
                                    : 4 * (3 * threads + how.tile_depth);
  Mapping mapping{.how = {}, .name = how.uses_tensor_cores ? "attention" : "attention by rows"};
  mapping.shared_bytes = std::max(operand_bytes, 4 * parked);

  const Extent tiles = how.heads.steps * tiles_in(stage.extent(form.m), how.tile_rows);
  const Extent most = min(floor_div(stage.extent(form.key), min_keys_a_part), max_depth_parts);
  mapping.parts = share_tiles(tiles, most, parked, choices);
  if (mapping.parts.count != 1) mapping.name += " in parts";
  mapping.tasks = tiles * mapping.parts.count;
  mapping.how = std::move(how);
  return mapping;
}

}  // namespace fusewright::cuda
