#include "schedule/attention.hpp"

#include <algorithm>

namespace fusewright::cpu {
namespace {

VarSet bit(const Stage& stage, AtomId var) { return stage.body.space[var].vars; }

// Masks with an element for each row and key lie by rows, and so across the vectors.
void find_transposed(const Stage& stage, ExprId id, std::vector<ExprId>& found) {
  const Attention& attention = *stage.attention();
  const VarSet both = bit(stage, attention.m) | bit(stage, attention.key);
  const std::vector<ExprId> sources = stage.body.reach({id}, {}).exprs;
  const auto any_source = [&](Expr::Kind kind) {
    return std::ranges::any_of(sources, [&](ExprId source) {
      const Expr& expr = stage.body[source];
      return expr.kind == kind && (expr.vars & both) == both &&
             (kind != Expr::Kind::Load || expr.index.scale_of(attention.m) != 1);
    });
  };
  if (!any_source(Expr::Kind::Load) || std::ranges::count(found, id) > 0) return;
  const DType dtype = stage.body[id].dtype;
  const bool fits_a_float = dtype == DType::Float32 || dtype == DType::Bool || is_half(dtype);
  if (fits_a_float && !any_source(Expr::Kind::Product)) return found.push_back(id);
  for (const ExprId operand : stage.body[id].operands) find_transposed(stage, operand, found);
}

// The loop over heads that share their keys and values, if their rows together are still few.
AtomId sharing_heads(const Stage& stage, int64_t rows, const Hardware& hardware) {
  const Attention& attention = *stage.attention();
  VarSet of_keys = stage.body[attention.value].vars;
  for (const Attention::Dots& dots : attention.dots) of_keys |= stage.body[dots.key].vars;
  const int64_t heads = stage.body.space.iterations(stage.loops).hint();
  for (const AtomId var : stage.loops) {
    const std::optional<int64_t> count = stage.extent(var).number();
    if (count && (bit(stage, var) & of_keys) == 0 && *count * rows <= max_shared_attention_rows &&
        heads / *count >= hardware.cores) {
      return var;
    }
  }
  return none;
}

KeyBlocks choose_blocks(const Stage& stage, const Hardware& hardware) {
  const Attention& attention = *stage.attention();
  const int64_t lanes = hardware.vector_bytes / 4;
  KeyBlocks blocks;
  const std::optional<int64_t> rows = stage.extent(attention.m).number();
  if (rows && *rows <= lanes / 2) {
    blocks.has_few_rows = true;
    blocks.sharers = sharing_heads(stage, *rows, hardware);
    blocks.rows = *rows * (blocks.sharers == none ? 1 : stage.extent(blocks.sharers).hint());
    blocks.keys = attention_keys_for_few_rows;
    return blocks;
  }
  const int64_t most = attention_row_vectors * lanes;
  blocks.rows = std::min(most, round_up(rows.value_or(most), lanes));
  blocks.keys = attention_keys;
  const bool has_blocks = stage.extent(attention.key).number().value_or(INT64_MAX) > blocks.keys;
  blocks.skips = attention.has_bounded_mask && has_blocks;
  find_transposed(stage, attention.score, blocks.transposed);
  return blocks;
}

}  // namespace

Workspace::Workspace(const ScheduledStage& stage, int64_t lanes) {
  const Attention& attention = *stage.attention();
  const KeyBlocks& blocks = stage.key_blocks;
  const auto take = [&](int64_t floats) {
    return std::exchange(size, size + round_up(floats, cache_line / 4));
  };
  line_length = blocks.keys;
  for (const Attention::Dots& each : attention.dots) {
    const int64_t depth = round_up(stage.extent(each.depth).hint(), lanes);
    line_length = std::max(line_length, depth);
    queries.push_back(take(depth * blocks.rows));
    dots.push_back(take(blocks.keys * blocks.rows));
    query_norms.push_back(take(blocks.rows));
  }
  for (size_t i = 0; i < blocks.transposed.size(); ++i)
    masks.push_back(take(blocks.keys * blocks.rows));
  lines = take(lanes * line_length);
  sum_length = round_up(stage.extent(attention.n).hint(), lanes);
  sums = take(blocks.rows * sum_length);
  peaks = take(blocks.rows);
  totals = take(blocks.rows);
  decays = take(blocks.rows);
}

void block_attention(TaskLoop& group, std::vector<Buffer>& buffers, const Hardware& hardware) {
  ScheduledStage& stage = group.stages[0];
  const Attention& attention = *stage.attention();
  IndexSpace& space = stage.body.space;
  const int64_t lanes = hardware.vector_bytes / 4;
  KeyBlocks& blocks = stage.key_blocks = choose_blocks(stage, hardware);
  blocks.workspace = static_cast<BufferId>(buffers.size());
  buffers.push_back({.kind = Buffer::Kind::OnChip, .elements = Workspace(stage, lanes).size});

  const Extent rows = stage.extent(attention.m);
  int64_t each = stage.extent(attention.n).hint() + attention_work_for_each_score;
  for (const Attention::Dots& dots : attention.dots) each += stage.extent(dots.depth).hint();
  const Extent scores = space.iterations(stage.loops) * stage.extent(attention.key) *
                        (blocks.has_few_rows ? rows : round_up(rows, lanes));
  stage.cycles = static_cast<double>(scores.hint()) * each / lanes / 2;

  blocks.m_block = space.add_var(blocks.has_few_rows ? 1 : ceil_div(rows, blocks.rows));
  stage.blocking = bit(stage, blocks.m_block);
  stage.outer = stage.loops;
  std::erase(stage.outer, blocks.sharers);
  stage.outer.push_back(blocks.m_block);
  group.rows = group.inner_extent = space.iterations(stage.outer);
  const Extent spare = scores - static_cast<int64_t>(min_parallel_work) * lanes / each;
  if (is_symbolic(spare)) group.spare_work = spare;
  if (is_symbolic(spare) || spare.hint() >= 0)
    group.chunks = min(group.rows, chunks_per_core * hardware.cores);
}

}  // namespace fusewright::cpu
