#include "schedule/access.hpp"

#include <algorithm>

namespace fusewright::cuda {
namespace {

// Calls visit(buffer, offset, guard, is_store) for what moves at each step of the stage.
template <class Visit>
void each_stream(const Stage& stage, const Visit& visit) {
  for (const ExprId id : stage.live.exprs) {
    const Expr& expr = stage.body[id];
    if (expr.kind == Expr::Kind::Load) visit(expr.buffer, expr.index, expr.guard, false);
  }
  for (const Statement& statement : stage.statements) {
    visit(statement.buffer, statement.offset, none, true);
  }
}

}  // namespace

Extent extent_of(const Stage& stage, const Vars& vars) { return stage.body.space.iterations(vars); }

Extent tiles_in(Extent extent, int64_t tile) {
  const std::optional<Extent> whole = lowering::exact_quotient(extent, tile);
  return whole ? *whole : ceil_div(extent, tile);
}

Vars loops_of(const Stage& stage, bool serial) {
  Vars vars = stage.loops;
  std::erase_if(vars, [&](AtomId var) { return stage.is_serial(var) != serial; });
  return vars;
}

int power_of_two_for(int64_t count, int64_t limit) {
  int power = 1;
  while (power < count && 2 * power <= limit) power *= 2;
  return power;
}

bool is_contiguous(const Stage& stage, const AffineExpr& offset, AtomId var) {
  // Next to a digit of the variable, the run is contiguous at least in pieces.
  const int64_t piece = divides(2, stage.extent(var)) ? 2 : INT64_MAX;
  const std::optional<Extent> stride = stage.body.space.lane_stride(offset, var, piece);
  return stride && (*stride == 1 || *stride == -1);
}

bool is_vector(const Stage& stage, const AffineExpr& offset, ExprId guard, AtomId var, int lanes) {
  const lowering::IndexSpace& space = stage.body.space;
  if (lanes == 1 || space.lane_stride(offset, var, lanes) != 1) return false;
  if (guard != none && (stage.body[guard].vars & space[var].vars) != 0) return false;
  return divides(lanes, offset.offset) &&
         std::all_of(offset.terms.begin(), offset.terms.end(), [&](const lowering::Term& term) {
           const lowering::Atom& atom = space[term.atom];
           const bool steps_by_lanes = (atom.vars & space[var].vars) != 0 && atom.divisor == 1;
           return steps_by_lanes || divides(lanes, term.scale);
         });
}

AtomId contiguous_var(const Stage& stage, const Vars& vars, const std::vector<Buffer>& buffers) {
  AtomId best = none;
  double most = 0;
  for (const AtomId var : vars) {
    double bytes = 0;
    each_stream(stage, [&](BufferId buffer, const AffineExpr& offset, ExprId, bool is_store) {
      if (!is_contiguous(stage, offset, var)) return;
      double distinct = 1;
      for (const lowering::Term& term : offset.terms) distinct *= typical(stage.extent(term.atom));
      bytes += distinct * bytes_of(buffers[buffer].dtype) * (is_store ? 1.5 : 1);
    });
    if (bytes < most) continue;
    best = var;
    most = bytes;
  }
  return best;
}

int lanes_along(const Stage& stage, AtomId var, const std::vector<Buffer>& buffers) {
  for (int lanes = 16; lanes > 1; lanes /= 2) {
    if (!divides(lanes, stage.extent(var))) continue;
    bool helps = false;
    int64_t widest = 1;
    each_stream(stage, [&](BufferId buffer, const AffineExpr& offset, ExprId guard, bool) {
      if (!is_vector(stage, offset, guard, var, lanes)) return;
      const int64_t bytes = bytes_of(buffers[buffer].dtype);
      helps |= bytes * lanes <= 16;
      widest = std::max(widest, bytes);
    });
    if (helps && widest * lanes <= 32) return lanes;
  }
  return 1;
}

int common_lanes(const Stage& stage, const std::vector<ExprId>& loads, AtomId var, int limit) {
  for (int lanes = limit; lanes > 1; lanes /= 2) {
    const auto fits = [&](ExprId id) {
      const Expr& load = stage.body[id];
      return bytes_of(load.dtype) * lanes <= 16 &&
             is_vector(stage, load.index, load.guard, var, lanes);
    };
    if (divides(lanes, stage.extent(var)) && std::ranges::any_of(loads, fits)) return lanes;
  }
  return 1;
}

FusedLoop scalar_loop(const Stage& stage, Vars vars) {
  const Extent steps = extent_of(stage, vars);
  return {std::move(vars), 1, steps};
}

FusedLoop vector_loop(const Stage& stage, Vars vars, const std::vector<Buffer>& buffers) {
  const AtomId last = contiguous_var(stage, vars, buffers);
  if (last == none) return {};
  std::erase(vars, last);
  vars.push_back(last);
  const int lanes = lanes_along(stage, last, buffers);
  const Extent steps = tiles_in(extent_of(stage, vars), lanes);
  return {std::move(vars), lanes, steps};
}

std::optional<RaggedRow> ragged_row(const Stage& stage, AtomId var,
                                    const std::vector<Buffer>& buffers) {
  const lowering::IndexSpace& space = stage.body.space;
  const auto moves = [&](lowering::VarSet vars) { return (vars & space[var].vars) != 0; };
  std::optional<AffineExpr> start;
  bool is_shared = true;
  int64_t narrowest = 8;
  int64_t widest = 1;
  each_stream(stage, [&](BufferId buffer, const AffineExpr& offset, ExprId guard, bool) {
    is_shared &= guard == none || !moves(stage.body[guard].vars);
    if (!moves(space.vars(offset))) return;
    const AffineExpr own = offset - AffineExpr::of(var);
    is_shared &= !moves(space.vars(own)) && own == start.value_or(own);
    start = own;
    narrowest = std::min<int64_t>(narrowest, bytes_of(buffers[buffer].dtype));
    widest = std::max<int64_t>(widest, bytes_of(buffers[buffer].dtype));
  });
  if (!start || !is_shared) return std::nullopt;
  return RaggedRow{*start, static_cast<int>(std::min(16 / narrowest, 32 / widest))};
}

std::vector<ExprId> loads_behind(const Stage& stage, ExprId root) {
  std::vector<ExprId> loads = stage.body.reach({root}, {}).exprs;
  std::erase_if(loads, [&](ExprId id) { return stage.body[id].kind != Expr::Kind::Load; });
  return loads;
}

}  // namespace fusewright::cuda
