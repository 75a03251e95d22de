#include "schedule/vectorise.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "schedule/jam.hpp"

namespace fusewright::cpu {
namespace {

constexpr int64_t square_side = 8;

// By expression: whether a statement's value is made of it, rather than only an index.
std::vector<char> data_of(const Stage& stage) {
  std::vector<char> is_data(stage.body.size());
  for (const Statement& statement : stage.statements) is_data[statement.value] = 1;
  for (auto id = stage.live.exprs.rbegin(); id != stage.live.exprs.rend(); ++id) {
    for (const ExprId operand : stage.body[*id].operands)
      is_data[operand] = static_cast<char>(is_data[operand] | is_data[*id]);
  }
  return is_data;
}

// Scores one choice of vector loop, in instructions for each element of the nest.
class VectorCost {
public:
  VectorCost(const ScheduledStage& stage, const std::vector<Buffer>& buffers,
             const Hardware& hardware, AtomId var, int64_t trip)
      : stage_(stage), var_(var) {
    const VarSet varying = var == none ? ~VarSet{0} : stage.body.space[var].vars;
    int64_t widest = 1;
    const std::vector<char> is_data = data_of(stage);
    for (const ExprId id : stage.live.exprs) {
      const Expr& expr = stage.body[id];
      const bool counts =
          (expr.vars & varying) != 0 && expr.dtype != DType::Bool && is_data[id] != 0;
      if (expr.kind == Expr::Kind::Checked && (expr.vars & varying) != 0)
        widest = std::max<int64_t>(widest, 4);
      if (counts)
        widest = std::max<int64_t>(widest, is_half(expr.dtype) ? 4 : bytes_of(expr.dtype));
    }
    for (const Statement& statement : stage.statements) {
      widest = std::max(widest, bytes_of(buffers[statement.buffer].dtype));
    }
    native_lanes = var == none ? 1 : hardware.vector_bytes / widest;
    count(varying);
    per_element = instructions * static_cast<double>(ceil_div(trip, native_lanes)) / trip +
                  outside_vectors(varying) / static_cast<double>(trip);
  }

  int64_t native_lanes = 1;
  double instructions = 1;  // For one native vector.
  double per_element = 0;
  bool is_irregular = false;
  // The loop in which the loads that this choice would gather are contiguous.
  AtomId transposed_var = none;
  std::vector<ExprId> transposed_loads;

private:
  // The scalar work for each run of the vector loop, which counts if that is short.
  double outside_vectors(VarSet varying) const {
    if (stage_.product()) return 0;
    VarSet next = 0;
    for (const AtomId var : stage_.loops) {
      if (var != var_) next = stage_.body.space[var].vars;
    }
    double cost = 0;
    for (const ExprId id : stage_.live.exprs) {
      const Expr& expr = stage_.body[id];
      if ((expr.vars & varying) != 0 || (expr.vars & next) == 0) continue;
      cost += expr.kind == Expr::Kind::Apply ? operation_cost(expr.op, expr.dtype) : 1;
    }
    return cost;
  }

  void count(VarSet varying) {
    for (const ExprId id : stage_.live.exprs) {
      const Expr& expr = stage_.body[id];
      const bool is_operand = stage_.product() && (id == stage_.product()->left.value ||
                                                   id == stage_.product()->right.value);
      if ((expr.vars & varying) == 0 || is_operand) continue;
      if (expr.kind == Expr::Kind::Apply) {
        instructions += operation_cost(expr.op, expr.dtype);
      } else if (expr.kind == Expr::Kind::Load && can_transpose(expr)) {
        instructions += 5;
        transposed_loads.push_back(id);
      } else if (expr.kind == Expr::Kind::Load && bytes_of(expr.dtype) == 4 &&
                 gathers_from_row(stage_.body, expr.index, var_)) {
        instructions += 8;
        is_irregular = true;
      } else if (expr.kind == Expr::Kind::Load) {
        instructions += access(expr.index);
      } else if (expr.kind == Expr::Kind::Lookup) {
        instructions += 12;
      } else {
        instructions += expr.kind == Expr::Kind::Random ? 40 : 2;
      }
    }
    for (const Statement& statement : stage_.statements) {
      const bool is_final = statement.kind == Statement::Kind::Reduce;
      if (interleaving_loop(stage_, statement.offset, var_) != none) {
        instructions += 3;
        is_irregular = true;
        continue;
      }
      instructions += is_final ? 1 + scattering(statement.offset)
                               : 1.5 * access(statement.offset, /*is_store=*/true);
    }
  }

  // For each term of a reduction whose results are stored lane by lane.
  double scattering(const AffineExpr& offset) const {
    if (std::abs(typical_stride(offset, native_lanes).value_or(2)) <= 1) return 0;
    double terms = 1;
    for (const AtomId var : stage_.loops)
      terms *= stage_.is_serial(var) ? static_cast<double>(typical(stage_.extent(var))) : 1;
    return 4.0 * static_cast<double>(native_lanes) / terms;
  }

  std::optional<int64_t> typical_stride(const AffineExpr& offset, int64_t lanes) const {
    const std::optional<Extent> stride = stage_.body.space.lane_stride(offset, var_, lanes);
    if (!stride) return std::nullopt;
    // All that matters of a symbolic stride is that it is long.
    return stride->number().value_or(INT32_MAX);
  }

  double access(const AffineExpr& offset, bool is_store = false) {
    const std::optional<int64_t> stride = typical_stride(offset, native_lanes);
    if (stride && std::abs(*stride) <= 1) return *stride < 0 ? 2 : 1;
    is_irregular = true;
    if (stride && std::abs(*stride) <= (is_store ? 2 : max_shuffled_stride))
      return 1 + 2.0 * std::abs(*stride);
    // Running down the columns spares a Gather its indices, but takes a cache line for each
    // element.
    const auto is_checked = [&](ExprId id) { return stage_.body[id].kind == Expr::Kind::Checked; };
    if (stride && std::abs(*stride) >= 16 && std::ranges::any_of(stage_.live.exprs, is_checked))
      return 8.0 * static_cast<double>(native_lanes);
    return (stride ? 2.5 : 6.0) * static_cast<double>(native_lanes);
  }

  bool interleaves() const {
    return std::ranges::any_of(stage_.statements, [&](const Statement& statement) {
      return interleaving_loop(stage_, statement.offset, var_) != none;
    });
  }

  bool can_transpose(const Expr& load) {
    const IndexSpace& space = stage_.body.space;
    const std::optional<int64_t> stride = typical_stride(load.index, INT64_MAX);
    // Squares have no room for an accumulator, not even for one over a single element.
    const bool accumulates = stage_.has(Statement::Kind::SplitReduce) ||
                             stage_.has(Statement::Kind::Reduce) ||
                             stage_.has(Statement::Kind::Scan);
    if (var_ == none || stage_.product() || stage_.serial != 0 || load.guard != none ||
        accumulates || !stride || interleaves() || std::abs(*stride) < square_side / 2 ||
        !stage_.body.is_plain(load.index)) {
      return false;
    }
    for (const AtomId var : stage_.loops) {
      if (typical(stage_.extent(var)) < square_side / 2 ||
          std::ranges::count(stage_.outer, var) > 0 ||
          space.lane_stride(load.index, var, INT64_MAX) != 1) {
        continue;
      }
      if (transposed_var == none) transposed_var = var;
      return transposed_var == var;
    }
    return false;
  }

  const ScheduledStage& stage_;
  AtomId var_;
};

// Wider vectors hide the latency of sums and of long chains.
int64_t unrolling(const ScheduledStage& stage, const VectorCost& cost, const Hardware& hardware) {
  if (cost.is_irregular || typical(stage.iterations()) < 1024 || cost.instructions > 400) return 1;
  // So many results have work enough that is independent, and no registers to spare.
  if (stage.statements.size() >= 8) return 1;
  const auto accumulators = std::ranges::count_if(stage.statements, [](const Statement& statement) {
    return statement.kind != Statement::Kind::Store;
  });
  const bool is_short = cost.instructions < 100 && accumulators <= 2;

  return is_short && hardware.vector_bytes < 64 ? 4 : 2;
}

void vectorise_epilogue(ScheduledStage& stage, const std::vector<Buffer>& buffers,
                        const Hardware& hardware) {
  const Product& loops = *stage.product();
  const Blocks& blocks = stage.blocks;
  const int64_t columns = typical(stage.extent(loops.n));
  const VectorCost cost(stage, buffers, hardware, loops.n, columns);
  int64_t lanes = cost.native_lanes * unrolling(stage, cost, hardware);
  const auto is_regular = [&] {
    bool regular = blocks.block_n % lanes == 0;
    ScheduledStage::each_access(stage, [&](BufferId, const AffineExpr& offset) {
      regular &= stage.body.space.lane_stride(offset, loops.n, lanes).has_value() ||
                 &offset == &stage.body[loops.right.value].index;
    });
    return regular;
  };
  while (lanes > cost.native_lanes && !is_regular()) lanes /= 2;
  stage.vector_var = loops.n;
  stage.lanes = static_cast<int>(std::min(lanes, blocks.block_n & -blocks.block_n));

  double depth = 1;
  for (const AtomId var : loops.k) depth *= static_cast<double>(stage.extent(var).hint());
  const double padding = static_cast<double>(round_up(columns, blocks.panel_width)) / columns;
  stage.cycles = static_cast<double>(stage.iterations().hint()) *
                 (depth * padding / blocks.speed + cost.per_element / instructions_per_cycle);
}

// Whether the loop goes on where vectors that fill part of a cache line end, as the small groups of
// a convolution do. A jam must then keep it inside, or each line would be fetched for each part.
bool shares_lines(const ScheduledStage& stage, AtomId var) {
  const Statement& sum = stage.statements[0];
  if (stage.jam.var == none || !sum.sums_products || var == stage.vector_var) return false;
  const Extent length = stage.extent(stage.vector_var);
  return sum.offset.scale_of(var) == length && typical(length) * 4 <= cache_line / 4;
}

// Reductions and scans run their serial loops innermost, so that they keep to registers.
void order_loops(ScheduledStage& stage) {
  const bool serial_first = stage.has(Statement::Kind::Update);
  const bool vectors_first =
      goes_by_channels(stage) && stage.jam.var != none && !stage.is_serial(stage.vector_var);
  const auto rank = [&](AtomId var) {
    if (vectors_first && var == stage.vector_var) return -1;
    const bool is_blocked =
        var == stage.transposed_var || var == stage.jam.var || shares_lines(stage, var);
    const int late = var == stage.vector_var ? 2 : (is_blocked ? 1 : 0);
    if (var == stage.jam.unrolled) return 6;
    return (stage.is_serial(var) != serial_first ? 3 : 0) + late;
  };
  std::ranges::stable_sort(stage.loops, {}, rank);
}

bool can_vectorise(const ScheduledStage& stage, AtomId var) {
  if (stage.has(Statement::Kind::Scan) || stage.has(Statement::Kind::Update)) {
    return !stage.is_serial(var);
  }
  // Partial sums stay in registers only along the innermost loop.
  return !stage.has(Statement::Kind::SplitReduce) || stage.serial == 0 || stage.is_serial(var);
}

}  // namespace

void vectorise(ScheduledStage& stage, const TaskLoop& group, const std::vector<Buffer>& buffers,
               const Hardware& hardware) {
  if (stage.product()) return vectorise_epilogue(stage, buffers, hardware);
  const auto iterations = static_cast<double>(stage.iterations().hint());
  double terms = 1;
  for (const AtomId var : stage.loops)
    terms *= stage.is_serial(var) ? typical(stage.extent(var)) : 1;

  double best = VectorCost(stage, buffers, hardware, none, 1).per_element + 1;
  int64_t native_lanes = 1;
  int64_t most_lanes = INT64_MAX;
  for (auto var = stage.loops.rbegin(); var != stage.loops.rend(); ++var) {
    const bool is_tiled = !stage.outer.empty() && *var == stage.outer.back();
    const int64_t trip = is_tiled ? group.tile : typical(stage.extent(*var));
    const bool starts_anywhere =
        is_tiled && group.inner_extent != trip && !std::has_single_bit(static_cast<uint64_t>(trip));
    if (trip < 2 || starts_anywhere || !can_vectorise(stage, *var)) continue;
    const VectorCost cost(stage, buffers, hardware, *var, trip);
    const double folding = stage.is_serial(*var) ? 8.0 * stage.statements.size() / terms : 0;
    if (cost.per_element + folding >= best) continue;
    best = cost.per_element + folding;
    auto lanes = static_cast<uint64_t>(cost.native_lanes * unrolling(stage, cost, hardware));
    if (cost.transposed_var != none) {
      // Squares of whole cache lines, where they fit the registers and the loops.
      const bool is_wide =
          cost.native_lanes == 2 * square_side && hardware.vector_registers >= 32 &&
          std::min(trip, typical(stage.extent(cost.transposed_var))) >= cost.native_lanes;
      lanes = is_wide ? 2 * square_side : square_side;
    }
    lanes = std::min(lanes, std::bit_ceil(static_cast<uint64_t>(trip)));
    most_lanes = INT64_MAX;
    // Vectors start at multiples of their width, which lets digits of the variable be regular.
    if (is_tiled && stage.extent(*var) != group.inner_extent) {
      const int64_t factor = group.inner_extent.factor();
      most_lanes = factor & -factor;
    }
    lanes = std::min<uint64_t>(lanes, most_lanes);
    native_lanes = cost.native_lanes;
    stage.vector_var = lanes > 1 ? *var : none;
    stage.lanes = static_cast<int>(lanes);
    stage.transposed_var = lanes > 1 ? cost.transposed_var : none;
    stage.transposed_loads = cost.transposed_loads;
  }
  stage.cycles = iterations * best / instructions_per_cycle;
  choose_jam(stage, group, native_lanes, hardware);
  stage.lanes = static_cast<int>(std::min<int64_t>(stage.lanes, most_lanes));
  order_loops(stage);
}

void widen_long_sums(ScheduledStage& stage, const TaskLoop& group) {
  for (size_t i = 0; i < stage.statements.size(); ++i) {
    const Statement& statement = stage.statements[i];
    const size_t level = stage.accumulator_level(statement);
    if (level == SIZE_MAX || statement.combine != Op::Add ||
        stage.body[statement.value].dtype != DType::Float32)
      continue;
    Extent terms = 1;
    for (const AtomId var : std::span(stage.loops).subspan(level)) {
      const bool is_tiled = !stage.outer.empty() && var == stage.outer.back();
      const Extent trip = is_tiled ? group.tile : stage.extent(var);
      terms *= var == stage.vector_var ? ceil_div(trip, stage.lanes) : trip;
    }
    // The gap between the two limits keeps a growing sum from crossing a guard soon.
    const bool is_long = is_symbolic(terms) ? typical(terms) > max_float32_terms / 2 ||
                                                  holds(terms > max_symbolic_float32_terms)
                                            : terms.hint() > max_float32_terms;
    if (is_long) stage.wide_sums.push_back(i);
  }
}

}  // namespace fusewright::cpu
