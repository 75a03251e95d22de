#include "schedule/jam.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "schedule/tuning.hpp"
#include "schedule/vectorise.hpp"

namespace fusewright::cpu {
namespace {

bool has_only(const Stage& stage, Statement::Kind kind) {
  return std::holds_alternative<LoopNest>(stage.form) &&
         std::ranges::all_of(stage.statements, [&](const Statement& statement) {
           return statement.kind == kind && stage.body.is_plain(statement.offset);
         });
}

bool sums_products(const Stage& stage) {
  return has_only(stage, Statement::Kind::Reduce) &&
         std::ranges::all_of(stage.statements, &Statement::sums_products);
}

int64_t trip_of(const Stage& stage, const TaskLoop& group, AtomId var) {
  if (var == none) return 1;
  const bool is_tiled = !stage.outer.empty() && var == stage.outer.back();
  return is_tiled ? group.tile : typical(stage.extent(var));
}

// Scores the ways to jam a sum of products, by the cycles that one block of its results takes.
class SumJammer {
public:
  SumJammer(const ScheduledStage& stage, const TaskLoop& group, int64_t lanes,
            const Hardware& hardware)
      : stage_(stage), group_(group), lanes_(lanes), hardware_(hardware) {
    for (const AtomId var : stage.loops) {
      if (stage.is_serial(var) && var != stage.vector_var) terms_ *= trip(var);
    }
  }

  struct Choice {
    Jam jam;
    int64_t vectors = 1;
    double cycles = HUGE_VAL;  // For each term of each result.
  };

  Choice choose() {
    std::vector<AtomId> jammed{none};
    std::vector<AtomId> unrolled{none};
    for (const AtomId var : stage_.loops) {
      if (var == stage_.vector_var || trip(var) < 2) continue;
      if (!stage_.is_serial(var)) {
        jammed.push_back(var);
      } else if (stage_.extent(var).number().value_or(INT64_MAX) <= max_unrolled_steps) {
        unrolled.push_back(var);
      }
    }
    for (size_t i = 0; i < jammed.size(); ++i) {
      // Jamming a loop further out changes the order in which memory is visited.
      const auto inside = static_cast<double>(i == 0 ? 0 : jammed.size() - 1 - i);
      for (const AtomId steps : unrolled)
        try_sizes({.var = jammed[i], .unrolled = steps}, 1 + outer_handicap * inside);
    }
    return best_;
  }

private:
  struct Operand {
    int64_t copy_stride;  // 0 if all copies read the same, and -1 if it is irregular.
    int64_t step_stride;
    bool is_vector;
    double slots;  // Of the load units, for one vector.

    // The order in which it is read from end to end.
    Jam::Order own_order() const {
      const int64_t unit = std::gcd(copy_stride, step_stride);
      return {copy_stride / unit, step_stride / unit};
    }
    // Whether some copies read the same element, in different steps.
    bool slides(int64_t copies, int64_t steps) const {
      return copy_stride > 0 && step_stride > 0 && own_order().copy_weight < steps &&
             own_order().step_weight < copies;
    }
    int64_t loads(int64_t copies, int64_t steps) const {
      const int64_t all = (copy_stride == 0 ? 1 : copies) * (step_stride == 0 ? 1 : steps);
      if (!slides(copies, steps)) return all;
      return all - (copies - own_order().step_weight) * (steps - own_order().copy_weight);
    }
  };

  int64_t trip(AtomId var) const { return trip_of(stage_, group_, var); }

  int64_t stride(const Expr& load, AtomId var) const {
    const std::optional<Extent> step = stage_.body.space.lane_stride(load.index, var, INT64_MAX);
    return step ? std::abs(step->hint()) : -1;
  }

  std::vector<Operand> operands_of(const Jam& jam) const {
    std::vector<Operand> operands;
    for (const ExprId id : stage_.live.exprs) {
      const Expr& load = stage_.body[id];
      if (load.kind != Expr::Kind::Load || (load.vars & stage_.serial) == 0) continue;
      const int64_t along = stride(load, stage_.vector_var);
      const bool straddles =
          along == 1 && std::ranges::any_of(load.index.terms, [&](Term term) {
            return term.atom != stage_.vector_var &&
                   term.scale.hint() % std::min(lanes_, trip(stage_.vector_var)) != 0;
          });
      double slots = straddles ? 1.7 : 1;
      if (along != 0 && along != 1) slots = along == 2 ? 4 : static_cast<double>(lanes_);
      Operand& operand = operands.emplace_back(
          Operand{stride(load, jam.var), stride(load, jam.unrolled), along != 0, slots});
      // A branch or a proof removes most guards from a window that slides.
      if (load.guard != none && !operand.slides(max_copies, max_unrolled_steps))
        operand.slots += 1.5;
    }
    return operands;
  }

  void try_sizes(Jam jam, double handicap) {
    operands_ = operands_of(jam);
    const int64_t length = trip(stage_.vector_var);
    const int64_t steps = trip(jam.unrolled);
    const int64_t most = std::min<int64_t>(trip(jam.var), max_copies);
    for (int64_t vectors = 1; vectors <= 8 && vectors / 2 * lanes_ < length; vectors *= 2) {
      for (jam.copies = jam.var == none ? 1 : 2; jam.copies <= most; ++jam.copies) {
        const int64_t size = jam.copies * vectors * steps;
        if (size > max_jammed_size) break;
        jam.order = leanest_order(jam, vectors);
        if (registers(jam, vectors) > hardware_.vector_registers * 15 / 16) continue;
        const int64_t whole = length / (vectors * lanes_);
        const int64_t rest = ceil_div(length % (vectors * lanes_), lanes_);
        double cycles = static_cast<double>(whole) * block_cycles(jam, vectors);
        if (is_symbolic(stage_.extent(stage_.vector_var))) {
          cycles += static_cast<double>(std::max(rest, vectors / 2)) * block_cycles(jam, 1);
        } else if (rest > 0) {
          cycles += block_cycles(jam, rest);
        }
        if (stage_.is_serial(stage_.vector_var))
          cycles += static_cast<double>(jam.copies * (vectors + 4)) / static_cast<double>(terms_);
        const auto results = static_cast<double>(trip(jam.var) * length);
        cycles *= handicap * blocks_of(jam) / results * (1 + 0.002 * static_cast<double>(size));
        if (cycles < best_.cycles) best_ = {jam, vectors, cycles};
      }
    }
  }

  // The last block of a loop overlaps the one before it, by half on average. A symbolic length
  // counts as often at its hint as at its typical size.
  double blocks_of(const Jam& jam) const {
    const int64_t length = trip(jam.var);
    if (jam.var == none || !is_symbolic(stage_.extent(jam.var)))
      return static_cast<double>(ceil_div(length, jam.copies));
    const int64_t hint = std::max<int64_t>(stage_.extent(jam.var).hint(), 1);
    const double waste_at_hint = hint < jam.copies
                                     ? unjammed_handicap
                                     : static_cast<double>(round_up(hint, jam.copies)) / hint;
    return (static_cast<double>(length) / jam.copies * (1 + waste_at_hint) + 0.5) / 2;
  }

  Jam::Order leanest_order(Jam jam, int64_t vectors) const {
    std::vector<Jam::Order> orders;
    for (const Operand& operand : operands_) {
      if (operand.slides(jam.copies, trip(jam.unrolled))) orders.push_back(operand.own_order());
    }
    orders.insert(orders.end(), {{0, 1}, {1, 0}});
    return std::ranges::min(orders, {}, [&](Jam::Order order) {
      jam.order = order;
      return registers(jam, vectors);
    });
  }

  // How many of an operand's elements wait in registers for another use, or are in use.
  int64_t live_elements(const Operand& operand, const Jam& jam) const {
    const int64_t steps = trip(jam.unrolled);
    const bool by_step = jam.order.copy_weight == 0;
    const bool by_copy = jam.order.step_weight == 0;
    if (operand.slides(jam.copies, steps)) {
      const Jam::Order own = operand.own_order();
      if (by_step) return jam.copies * own.copy_weight;
      if (by_copy) return steps * own.step_weight;
      return own == jam.order ? 1 : operand.loads(jam.copies, steps);
    }
    if (operand.copy_stride == 0 && jam.copies > 1) return by_step ? 1 : steps;
    if (operand.step_stride == 0 && !by_copy) return steps > 1 ? jam.copies : 1;
    return 0;
  }

  int64_t registers(const Jam& jam, int64_t vectors) const {
    int64_t count = jam.copies * vectors * std::ssize(stage_.statements);
    for (const Operand& operand : operands_)
      count +=
          std::max<int64_t>(live_elements(operand, jam) * (operand.is_vector ? vectors : 1), 1);
    return count;
  }

  // For one term of each result of a block.
  double block_cycles(const Jam& jam, int64_t vectors) const {
    const int64_t steps = trip(jam.unrolled);
    double slots = 0;
    for (const Operand& operand : operands_) {
      const int64_t loads = operand.loads(jam.copies, steps);
      slots += operand.slots * static_cast<double>(loads * (operand.is_vector ? vectors : 1));
    }
    const auto sums = static_cast<double>(jam.copies * vectors);
    const double loading = (slots + 3) / 2 / static_cast<double>(steps);
    const double adding = std::max(sums / 2, multiply_add_latency);
    return std::max(loading, adding) + std::min(loading, adding) / 4 +
           (sums / 2 + 8) / static_cast<double>(terms_);
  }

  const ScheduledStage& stage_;
  const TaskLoop& group_;
  int64_t lanes_;
  const Hardware& hardware_;
  int64_t terms_ = 1;
  std::vector<Operand> operands_;
  Choice best_;
};

// The innermost loop over rows that all gathers read at the same positions.
Jam jam_for_gathers(const ScheduledStage& stage, const TaskLoop& group) {
  const IndexSpace& space = stage.body.space;
  VarSet indexed = 0;
  int gathers = 0;
  for (const ExprId id : stage.live.exprs) {
    const Expr& load = stage.body[id];
    if (load.kind != Expr::Kind::Load ||
        !gathers_from_row(stage.body, load.index, stage.vector_var))
      continue;
    ++gathers;
    for (const Term& term : load.index.terms) {
      const VarSet vars = space[term.atom].vars;
      if ((vars & space[stage.vector_var].vars) != 0) indexed |= vars;
    }
  }
  if (gathers == 0 || gathers > gather_copies) return {};
  for (auto var = stage.loops.rbegin(); var != stage.loops.rend(); ++var) {
    const int64_t trip = trip_of(stage, group, *var);
    if ((space[*var].vars & indexed) != 0 || stage.is_serial(*var) || trip < 2) continue;
    const int64_t most = gathers > 2 ? gather_copies / 2 : gather_copies;
    return {.var = *var, .copies = static_cast<int>(std::min(trip, most))};
  }
  return {};
}

}  // namespace

bool gathers_from_row(const Body& body, const AffineExpr& index, AtomId var) {
  if (var == none) return false;
  int count = 0;
  for (const Term& term : index.terms) {
    const Atom& atom = body.space[term.atom];
    if ((atom.vars & body.space[var].vars) == 0) continue;
    if (atom.kind != Atom::Kind::Computed || term.scale != 1) return false;
    ++count;
  }
  return count == 1;
}

AtomId interleaving_loop(const Stage& stage, const AffineExpr& offset, AtomId var) {
  const IndexSpace& space = stage.body.space;
  const int64_t gap =
      space.lane_stride(offset, var, INT64_MAX).value_or(Extent(0)).number().value_or(0);
  if (gap < 2 || gap > max_interleaved || !has_only(stage, Statement::Kind::Store)) return none;
  for (const AtomId loop : stage.loops) {
    if (stage.extent(loop) == gap && space.lane_stride(offset, loop, INT64_MAX) == 1) return loop;
  }
  return none;
}

void choose_jam(ScheduledStage& stage, const TaskLoop& group, int64_t native_lanes,
                const Hardware& hardware) {
  if (stage.vector_var == none || stage.transposed_var != none ||
      typical(stage.iterations()) < min_jammed_iterations) {
    return;
  }
  for (const Statement& statement : stage.statements) {
    const AtomId var = interleaving_loop(stage, statement.offset, stage.vector_var);
    if (var == none || trip_of(stage, group, var) != stage.extent(var).hint()) continue;
    stage.jam = {.var = var, .copies = static_cast<int>(stage.extent(var).hint())};
    return;
  }
  if (!sums_products(stage)) {
    if (has_only(stage, Statement::Kind::Store) || has_only(stage, Statement::Kind::Reduce))
      stage.jam = jam_for_gathers(stage, group);
    return;
  }
  const SumJammer::Choice choice = SumJammer(stage, group, native_lanes, hardware).choose();
  if (choice.cycles == HUGE_VAL) return;
  stage.jam = choice.jam;
  if (stage.lanes >= native_lanes) stage.lanes = static_cast<int>(native_lanes * choice.vectors);
  // The operands may be computed on the way, and integers have no quick multiply-add.
  double extra = is_float(stage.body[stage.statements[0].value].dtype) ? 0 : 6;
  for (const ExprId id : stage.live.exprs) {
    const Expr& expr = stage.body[id];
    if (expr.kind == Expr::Kind::Apply && is_float(expr.dtype) && (expr.vars & stage.serial) != 0)
      extra += operation_cost(expr.op, expr.dtype);
  }
  stage.cycles = static_cast<double>(stage.iterations().hint()) * choice.cycles *
                 (1 + std::max(extra - 2, 0.0) / 2);
}

VarSet loops_for_jamming(const Stage& stage, const std::vector<Buffer>& buffers,
                         const Hardware& hardware) {
  if (!sums_products(stage)) return 0;
  ScheduledStage trial(stage);
  trial.outer.clear();
  vectorise(trial, {}, buffers, hardware);
  int64_t rows = 1;
  for (const AtomId var : stage.loops)
    rows *= stage.is_serial(var) ? 1 : typical(stage.extent(var));
  VarSet whole = 0;
  int64_t elements = 1;
  // From the inside out, as far as the jammed loop.
  for (const AtomId var : stage.loops | std::views::reverse) {
    if (stage.is_serial(var)) continue;
    elements *= typical(stage.extent(var));
    if (elements > max_whole_elements || rows / elements <= hardware.cores) break;
    whole |= stage.body.space[var].vars;
    if (var == trial.jam.var || trial.jam.var == none) break;
  }
  return whole;
}

int64_t jammed_tile(const ScheduledStage& stage, int64_t wanted, int64_t rows,
                    const Hardware& hardware) {
  const int64_t copies = stage.jam.copies;
  const int64_t length = stage.extent(stage.jam.var).number().value_or(INT64_MAX);
  // The end of a tile that is shorter than the jam runs slowly.
  if (length <= 16 * copies && rows / length >= 4 * hardware.cores) return length;
  const int64_t tile = std::min(std::max(wanted, 4 * copies), rows / (4 * hardware.cores));
  return std::min(round_up(std::max<int64_t>(tile, 1), copies), length);
}

bool goes_by_channels(const Stage& stage) {
  if (!sums_products(stage) || stage.outer.empty()) return false;
  std::vector<AtomId> inner;
  int64_t taps = 1;
  for (const AtomId var : stage.loops) {
    if (stage.is_serial(var)) {
      taps *= typical(stage.extent(var));
    } else if (std::ranges::count(stage.outer, var) == 0) {
      inner.push_back(var);
    }
  }
  const auto runs_across_channels = [&](ExprId id) {
    const AffineExpr& index = stage.body[id].index;
    return stage.body[id].kind == Expr::Kind::Load && index.scale_of(inner[1]) == 1 &&
           typical(index.scale_of(inner[0])) >= min_channels_to_go_by;
  };
  return inner.size() == 2 && taps >= min_taps_by_channels &&
         typical(stage.extent(inner[0])) <= max_pixels_by_channels &&
         std::ranges::any_of(stage.live.exprs, runs_across_channels);
}

int64_t rows_for_jamming(const Stage& stage) {
  const auto is_inner = [&](AtomId var) {
    return !stage.is_serial(var) && std::ranges::count(stage.outer, var) == 0;
  };
  const auto gathers = [&](ExprId id) {
    return std::ranges::any_of(stage.loops, [&](AtomId var) {
      return stage.body[id].kind == Expr::Kind::Load && stage.body[id].index.terms.size() > 1 &&
             gathers_from_row(stage.body, stage.body[id].index, var);
    });
  };
  if (!sums_products(stage)) {
    const bool has_one_loop = std::ranges::count_if(stage.loops, is_inner) == 1;
    return has_one_loop && std::ranges::any_of(stage.live.exprs, gathers) ? gather_copies : 1;
  }
  const auto inner = std::ranges::count_if(stage.loops, is_inner);
  if (inner == 0) return strip_elements;
  return inner == 1 ? 2 * max_copies : 1;
}

}  // namespace fusewright::cpu
