#include "schedule/epilogues.hpp"

#include <algorithm>
#include <bit>

namespace fusewright::cpu {
namespace {

// Whether it is cheap enough to be written out for each register, and keeps to whole vectors.
bool suits_registers(const ScheduledStage& stage, AtomId var, int64_t lanes, VarSet operands) {
  const Body& body = stage.body;
  const auto is_regular = [&](const AffineExpr& offset, int64_t least) {
    const std::optional<Extent> stride = body.space.lane_stride(offset, var, lanes);
    return body.is_plain(offset) && (stride == 1 || stride == least);
  };
  int cost = 0;
  for (const ExprId id : stage.live.exprs) {
    const Expr& expr = body[id];
    if (expr.kind == Expr::Kind::Literal || (expr.vars & operands) != 0) continue;
    const bool is_plain_load =
        expr.kind == Expr::Kind::Load && expr.guard == none && is_regular(expr.index, 0);
    if (expr.kind != Expr::Kind::Apply && !is_plain_load) return false;
    cost += is_plain_load ? 1 : operation_cost(expr.op, expr.dtype);
  }
  return cost <= max_cost_in_registers &&
         std::ranges::all_of(stage.statements,
                             [&](const Statement& each) { return is_regular(each.offset, 1); });
}

bool only_stores(const Stage& stage) {
  return std::ranges::all_of(stage.statements, [](const Statement& statement) {
    return statement.kind == Statement::Kind::Store;
  });
}

// The one load of that buffer, or none.
ExprId sole_load(const Stage& stage, BufferId buffer) {
  const auto loads = [&](ExprId id) {
    return stage.body[id].kind == Expr::Kind::Load && stage.body[id].buffer == buffer;
  };
  const std::vector<ExprId>& exprs = stage.live.exprs;
  return std::ranges::count_if(exprs, loads) == 1 ? *std::ranges::find_if(exprs, loads) : none;
}

// The parallel loops within a row, by their steps in `offset`. Nothing if that has other parts.
std::optional<std::vector<AtomId>> loops_by_step(const Stage& stage, const AffineExpr& offset) {
  const auto is_var = [&](const Term& term) {
    return stage.body.space[term.atom].kind == Atom::Kind::Var;
  };
  if (offset.offset != 0 || !std::ranges::all_of(offset.terms, is_var)) return std::nullopt;
  std::vector<AtomId> loops = stage.loops;
  std::erase_if(loops, [&](AtomId var) {
    return stage.is_serial(var) || std::ranges::count(stage.outer, var) > 0;
  });
  std::ranges::sort(loops, {}, [&](AtomId var) { return offset.scale_of(var).hint(); });
  return loops;
}

// Each loop of the reader must run over the same sums as some whole loops of the writer.
std::optional<Sequel> match_loops(const Stage& sums, const Stage& next, ExprId load) {
  const AffineExpr& written = sums.statements[0].offset;
  const AffineExpr& read = next.body[load].index;
  const std::optional<std::vector<AtomId>> digits = loops_by_step(sums, written);
  const std::optional<std::vector<AtomId>> loops = loops_by_step(next, read);
  if (!digits || !loops) return std::nullopt;
  Sequel sequel{load};
  auto digit = digits->begin();
  for (const AtomId var : *loops) {
    AffineExpr value;
    for (Extent covered = 1; covered != next.extent(var); covered *= sums.extent(*digit++)) {
      if (digit == digits->end() || written.scale_of(*digit) != read.scale_of(var) * covered)
        return std::nullopt;
      value = value + AffineExpr::of(*digit) * covered;
    }
    sequel.loops.emplace_back(var, std::move(value));
  }
  return digit == digits->end() ? std::optional(std::move(sequel)) : std::nullopt;
}

// Each statement must be a store, or an addition to a chunk's partial sums in memory.
bool can_be_sequel(const ScheduledStage& stage) {
  return std::holds_alternative<LoopNest>(stage.form) && stage.serial == 0 &&
         stage.jam.var == none && stage.transposed_var == none &&
         std::ranges::all_of(stage.statements, [&](const Statement& statement) {
           return statement.kind == Statement::Kind::Store ||
                  (statement.kind == Statement::Kind::SplitReduce &&
                   stage.accumulator_level(statement) == SIZE_MAX);
         });
}

bool touches_on_chip(const std::vector<BufferId>& list, const std::vector<Buffer>& buffers) {
  return std::ranges::any_of(list,
                             [&](BufferId id) { return buffers[id].kind == Buffer::Kind::OnChip; });
}

std::optional<Sequel> sequel_of(const ScheduledStage& sums, const ScheduledStage& next,
                                const std::vector<Buffer>& buffers) {
  // A buffer on chip may take the place of one that the stage before has read.
  if (!can_be_sequel(next) ||
      (touches_on_chip(sums.reads(), buffers) && touches_on_chip(next.writes(), buffers))) {
    return std::nullopt;
  }
  const ExprId load = sole_load(next, sums.statements[0].buffer);
  if (load == none) return std::nullopt;
  std::optional<Sequel> sequel = match_loops(sums, next, load);
  const auto has_same_lanes = [&](const std::pair<AtomId, AffineExpr>& loop) {
    return loop.first == next.vector_var && loop.second.scale_of(sums.vector_var) == 1;
  };
  if (!sequel || std::ranges::none_of(sequel->loops, has_same_lanes) ||
      !suits_registers(next, next.vector_var, INT64_MAX, 0)) {
    return std::nullopt;
  }
  return sequel;
}

}  // namespace

void finish_tiles_in_registers(ScheduledStage& stage) {
  const Product& product = *stage.product();
  Blocks& blocks = stage.blocks;
  const IndexSpace& space = stage.body.space;
  const int64_t depth = space.iterations(product.k).number().value_or(INT64_MAX);
  const int64_t columns = stage.extent(product.n).number().value_or(0);
  const int64_t aligned = std::has_single_bit(static_cast<uint64_t>(blocks.panel_width))
                              ? blocks.panel_width
                              : INT64_MAX;
  if (blocks.narrow || product.k.size() != 1 || !only_stores(stage) || depth > blocks.block_k ||
      columns < blocks.panel_width || typical(stage.extent(product.m)) < 2 * blocks.tile_rows ||
      typical(stage.iterations()) < min_results_for_finishing ||
      !suits_registers(stage, product.n, aligned, space.vars(space.count(product.k)))) {
    return;
  }
  blocks.in_registers = sole_load(stage, blocks.tile);
}

void finish_sums_in_registers(TaskLoop& group, const std::vector<Buffer>& buffers) {
  for (size_t i = 0; i + 1 < group.stages.size(); ++i) {
    ScheduledStage& sums = group.stages[i];
    if (sums.jam.var == none || sums.statements.size() != 1 || !sums.statements[0].sums_products ||
        sums.is_serial(sums.vector_var)) {
      continue;
    }
    const BufferId passed = sums.statements[0].buffer;
    const auto reads = [&](const Stage& stage) {
      return std::ranges::count(stage.reads(), passed) > 0;
    };
    if (buffers[passed].kind != Buffer::Kind::OnChip ||
        std::ranges::count_if(group.stages, reads) != 1) {
      continue;
    }
    sums.sequel = sequel_of(sums, group.stages[i + 1], buffers);
    if (sums.sequel) group.stages[i + 1].fissioned.clear();
  }
}

}  // namespace fusewright::cpu
