#include "emit/nest.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "emit/accumulator.hpp"
#include "emit/attention.hpp"
#include "emit/fission.hpp"
#include "emit/interleave.hpp"
#include "emit/matmul.hpp"
#include "emit/transposing.hpp"
#include "lowering/memory/copies.hpp"
#include "ops/ops.hpp"
#include "schedule/jam.hpp"

namespace fusewright::cpu {

namespace {

// The iterations of a loop. Whatever the tile, the last one ends as a loop of `total` would.
struct Span {
  Val first;
  Val count;
  Extent total;
};

// Some neighbouring iterations: `count` of them, or fewer if `remaining` is not null and says so.
struct Step {
  Val first;
  int count;
  Val remaining;
};

class NestEmitter {
public:
  NestEmitter(const FunctionState& function, const TaskLoop& group, const ScheduledStage& stage,
              Tile tile)
      : function_(function),
        group_(group),
        stage_(stage),
        builder_(function.builder),
        control_(function.builder),
        values_(function, stage),
        task_(tile),
        tile_(tile),
        accumulators_(stage.statements.size() * stage.jam.copies) {}

  void emit() {
    enter_task();
    std::optional<NestEmitter> sequel;
    if (stage_.sequel) {
      sequel_ = &sequel.emplace(function_, group_, *(&stage_ + 1), task_);
      sequel_->enter_task();
    }
    nest(0);
  }

private:
  void enter_task() {
    Val rest = tile_.first;
    for (auto var = stage_.outer.rbegin(); var != stage_.outer.rend(); ++var) {
      const bool is_top = *var == stage_.outer.front();
      Val value = is_top ? rest : control_.modulo(rest, function_.extent(stage_.extent(*var)));
      rest = control_.divide(rest, function_.extent(stage_.extent(*var)));
      if (*var == stage_.outer.back()) {
        tile_.first = value;
      } else {
        values_.bind(*var, value);
      }
    }
    if (stage_.tile_start != none) values_.bind(stage_.tile_start, tile_.first);
  }

  Span span_of(AtomId var) const {
    if (!stage_.outer.empty() && var == stage_.outer.back()) {
      return {tile_.first, tile_.count, group_.inner_extent};
    }
    return {builder_.index(0), function_.extent(stage_.extent(var)), stage_.extent(var)};
  }

  // Whole steps, and then the rest: as one shorter step if its length is fixed, and otherwise as
  // masked steps of `tail_size`.
  void in_steps(const Span& span, int size, int tail_size, const std::function<void(Step)>& body) {
    const ValueEmitter::Scope outside = values_.scope;
    const auto run = [&](Val offset, int count, Val remaining) {
      body({control_.add(span.first, offset), count, remaining});
      values_.scope = outside;
    };
    const std::optional<int64_t> rest = fixed_remainder(span.total, size);
    Val left = rest == 0 ? builder_.index(0) : control_.modulo(span.count, size);
    Val whole = rest == 0 ? span.count : control_.subtract(span.count, left);
    control_.loop(builder_.index(0), whole, size, [&](Val offset) { run(offset, size, nullptr); });
    if (rest) {
      control_.when(control_.less(builder_.index(0), left),
                    [&] { run(whole, static_cast<int>(*rest), nullptr); });
    } else {
      control_.loop(whole, span.count, tail_size, [&](Val offset) {
        run(offset, tail_size, control_.subtract(span.count, offset));
      });
    }
  }

  void each(AtomId var, const Span& span, const std::function<void()>& body) {
    const bool is_vector = var == stage_.vector_var;
    const int size = is_vector ? stage_.lanes : 1;
    in_steps(span, size, std::min(size, builder_.machine().vector_bytes / 4), [&](Step step) {
      values_.bind(var, step.first);
      if (is_vector) {
        values_.scope.lanes = static_cast<int>(std::bit_ceil(static_cast<unsigned>(step.count)));
        values_.scope.active = step.count;
        values_.scope.remaining = step.remaining;
      }
      body();
    });
  }

  // The jammed variable stays unbound in the scope, since each copy has a value of its own.
  void hoist_for_copies(Val first) {
    values_.scope.vars[stage_.jam.var] = first;
    const ValueEmitter::Scope shared = values_.scope;
    hoisted_.clear();
    for (int copy = 0; copy < copies_; ++copy) {
      values_.scope.copy = copy;
      values_.bind(stage_.jam.var, first);
      values_.hoist();
      hoisted_.push_back(std::exchange(values_.scope, shared).exprs);
    }
  }

  // Blocks of copies. Results of reductions may be made twice, so their last block overlaps the one
  // before it. What is left otherwise runs as one shorter block, or one by one.
  void jam(const Span& span, const std::function<void()>& body) {
    const ValueEmitter::Scope outside = values_.scope;
    const int size = stage_.jam.copies;
    const auto run = [&](Val offset, int copies) {
      copies_ = copies;
      hoist_for_copies(control_.add(span.first, offset));
      body();
      values_.scope = outside;
    };
    Val zero = builder_.index(0);
    Val done = control_.subtract(span.count, control_.modulo(span.count, size));
    const bool overlaps =
        stage_.has(Statement::Kind::Reduce) &&
        (sequel_ == nullptr || !sequel_->stage_.has(Statement::Kind::SplitReduce));
    if (overlaps) done = control_.select(control_.equal(done, 0), zero, span.count);
    Val last = control_.add(span.count, -size);
    control_.loop(zero, done, size,
                  [&](Val offset) { run(overlaps ? control_.least(offset, last) : offset, size); });
    const bool is_tiled = !stage_.outer.empty() && stage_.jam.var == stage_.outer.back();
    if (is_tiled && group_.tile % size == 0 && fixed_remainder(span.total, size) == 0) return;
    if (const auto left = constant_of(control_.subtract(span.count, done))) {
      if (*left > 0) run(done, static_cast<int>(*left));
    } else {
      control_.loop(done, span.count, 1, [&](Val offset) { run(offset, 1); });
    }
  }

  // Calls visit(statement) for the accumulators of that level, with each copy in scope.
  void each_accumulator(size_t level, const std::function<void(size_t)>& visit) {
    for (size_t i = 0; i < stage_.statements.size(); ++i) {
      if (stage_.accumulator_level(stage_.statements[i]) != level) continue;
      for (int64_t& copy = values_.scope.copy; copy < copies_; ++copy) visit(i);
      values_.scope.copy = 0;
    }
  }

  std::optional<Accumulator>& accumulator(size_t position) {
    return accumulators_[values_.scope.copy * stage_.statements.size() + position];
  }

  void nest(size_t level) {
    values_.hoist();
    each_accumulator(level, [&](size_t i) { open(i, level); });
    if (level == stage_.loops.size() && stage_.jam.var == none) {
      stage_.product() ? product() : statements();
    } else if (level == stage_.loops.size() || stage_.loops[level] == stage_.jam.unrolled) {
      unswitch([&] { jammed_statements(); });
    } else if (const AtomId var = stage_.loops[level]; var == stage_.transposed_var) {
      squares(var);
    } else if (var == stage_.jam.var) {
      jam(span_of(var), [&] { nest(level + 1); });
    } else if (var == stage_.vector_var && !stage_.fissioned.empty()) {
      strips(span_of(var));
    } else {
      each(var, span_of(var), [&] { nest(level + 1); });
    }
    each_accumulator(level, [&](size_t i) { close(i); });
  }

  Val truth(bool holds) const { return LLVMConstInt(builder_.int_type(1), holds ? 1 : 0, 0); }

  // Whether a row of a window lies in the padding is the same for a whole block of sums. One branch
  // on that spares each of its loads a guard.
  void unswitch(const std::function<void()>& body) {
    std::vector<ExprId> conditions;
    Val all = nullptr;
    for (const ExprId id : stage_.live.exprs) {
      Val known = values_.scope.exprs[id];
      if (stage_.body[id].kind != Expr::Kind::Within || known == nullptr || lanes_of(known) > 1)
        continue;
      conditions.push_back(id);
      all = all == nullptr ? known : LLVMBuildAnd(builder_.ir(), all, known, "");
    }
    if (all == nullptr || copies_ == 1 || !stage_.has(Statement::Kind::Reduce)) return body();
    const ValueEmitter::Scope outside = values_.scope;
    const auto assuming = [&](bool holds) {
      for (const ExprId id : conditions) {
        if (holds || conditions.size() == 1) assumed_.emplace_back(id, truth(holds));
      }
      body();
      assumed_.clear();
      values_.scope = outside;
    };
    control_.either(all, [&] { assuming(true); }, [&] { assuming(false); });
  }

  // Each copy is an iteration of the jammed loop, so only those at the ends of a block can reach
  // into the padding.
  bool is_surely_within(const Expr& expr) const {
    const Jam& jam = stage_.jam;
    const ValueEmitter::Scope& scope = values_.scope;
    if (expr.kind != Expr::Kind::Within) return false;
    Extent low = expr.index.offset;
    Extent high = low;
    for (const Term& term : expr.index.terms) {
      const bool is_jammed = term.atom == jam.var;
      if ((!is_jammed && term.atom != jam.unrolled) || term.scale.number().value_or(0) <= 0)
        return false;
      low += term.scale * (is_jammed ? scope.copy : scope.step);
      high += term.scale * (is_jammed ? stage_.extent(jam.var) - copies_ + scope.copy : scope.step);
    }
    return low.number().value_or(-1) >= 0 && (expr.bound - high).number().value_or(0) > 0;
  }

  void enter_copy(int64_t copy, int64_t step) {
    ValueEmitter::Scope& scope = values_.scope;
    scope.copy = copy;
    scope.step = step;
    scope.unbound = 0;
    for (const ExprId id : stage_.live.exprs) {
      if (stage_.jam.var != none && hoisted_[copy][id] != nullptr)
        scope.exprs[id] = hoisted_[copy][id];
      if (is_surely_within(stage_.body[id])) scope.exprs[id] = truth(true);
    }
    for (const auto& [id, value] : assumed_) scope.exprs[id] = value;
    values_.hoist();
  }

  void store_copies(const std::vector<ValueEmitter::Scope>& scopes) {
    for (const Statement& statement : stage_.statements) {
      std::vector<Val> copies;
      for (const ValueEmitter::Scope& scope : scopes) {
        values_.scope = scope;
        copies.push_back(values_.widened(statement.value));
      }
      if (interleaving_loop(stage_, statement.offset, stage_.vector_var) == stage_.jam.var &&
          stage_.extent(stage_.jam.var) == copies_) {
        values_.scope = scopes[0];
        store_interleaved(builder_, scopes[0], function_.kernel.buffers[statement.buffer].dtype,
                          values_.address(statement.buffer, values_.index(statement.offset)),
                          std::move(copies));
        continue;
      }
      for (size_t copy = 0; copy < copies.size(); ++copy) {
        values_.scope = scopes[copy];
        if (&statement == stage_.statements.data()) prefetch(0);
        write(statement, copies[copy]);
      }
    }
  }

  // LLVM merges the loads that the copies repeat, unless a store comes between them.
  void jammed_statements() {
    const Jam& jam = stage_.jam;
    const ValueEmitter::Scope outside = values_.scope;
    const int64_t steps = jam.unrolled == none ? 1 : stage_.extent(jam.unrolled).hint();
    Ints turns(copies_ * steps);
    std::iota(turns.begin(), turns.end(), 0);
    std::ranges::stable_sort(turns, {}, [&](int64_t turn) {
      return turn / steps * jam.order.copy_weight + turn % steps * jam.order.step_weight;
    });
    std::vector<ValueEmitter::Scope> waiting;
    for (const int64_t turn : turns) {
      enter_copy(turn / steps, turn % steps);
      stage_.has(Statement::Kind::Store) ? waiting.push_back(values_.scope) : statements();
      values_.scope = outside;
    }
    if (!waiting.empty()) store_copies(waiting);
    values_.scope = outside;
  }

  Val convert(Val value, DType from, DType to) const {
    return from == to ? value : elementwise(builder_, Op::Cast, from, to, {value});
  }

  void open(size_t position, size_t level) {
    const Statement& statement = stage_.statements[position];
    const bool is_outside_vectors =
        stage_.product() != nullptr ||
        std::ranges::count(std::span(stage_.loops).subspan(level), stage_.vector_var) > 0;
    const int lanes = is_outside_vectors ? stage_.lanes : values_.scope.lanes;
    const DType dtype = stage_.body[statement.value].dtype;
    const bool widens = std::ranges::count(stage_.wide_sums, position) > 0;
    const DType running = widens ? DType::Float64 : dtype;
    Val identity = convert(values_.scope.exprs[statement.identity], dtype, running);
    accumulator(position).emplace(builder_, statement.combine, running, identity, lanes,
                                  /*folds=*/lanes > values_.scope.lanes);
  }

  Val result_of(size_t position) {
    const Accumulator& sum = *accumulator(position);
    const BufferId buffer = stage_.statements[position].buffer;
    return convert(sum.result(), sum.dtype(), function_.kernel.buffers[buffer].dtype);
  }

  void close(size_t position) {
    const Statement& statement = stage_.statements[position];
    for (const auto& [buffer, offset] : stage_.result_prefetches)
      control_.prefetch(values_.address(buffer, values_.index(offset)), 2);
    if (sequel_ != nullptr) return sequel_->follow(*this, result_of(position));
    if (statement.kind != Statement::Kind::Scan) write(statement, result_of(position));
  }

  // Runs this stage for the sums that the stage before it has in `result`.
  void follow(const NestEmitter& sums, Val result) {
    const ValueEmitter::Scope outside = values_.scope;
    const Sequel& sequel = sums.stage_.sequel.value();
    for (const auto& [var, value] : sequel.loops) values_.bind(var, sums.values_.index(value));
    if (!stage_.outer.empty()) {
      Val row = sums.values_.index(AffineExpr::of(sums.stage_.outer.back()));
      values_.bind(stage_.outer.back(),
                   control_.add(tile_.first, control_.subtract(row, sums.tile_.first)));
    }
    values_.scope.lanes = sums.values_.scope.lanes;
    values_.scope.active = sums.values_.scope.active;
    values_.scope.remaining = sums.values_.scope.remaining;
    values_.scope.exprs[sequel.sum] = result;
    values_.hoist();
    statements();
    values_.scope = outside;
  }

  void write(const Statement& statement, Val value) const {
    const bool combines =
        statement.kind == Statement::Kind::SplitReduce ||
        (statement.kind == Statement::Kind::Update && statement.combine != Op::None);
    if (combines) {
      const DType dtype = function_.kernel.buffers[statement.buffer].dtype;
      value = elementwise(builder_, statement.combine, dtype, dtype,
                          {values_.load(statement.buffer, statement.offset), value});
    }
    values_.store(statement.buffer, statement.offset, value,
                  /*may_stream=*/statement.kind != Statement::Kind::Update);
  }

  // Fissioned loops take turns, so that memory is busy during all of them. Turn 0 is the last
  // loop's.
  void prefetch(size_t own_turn) const {
    const size_t turns = std::max<size_t>(stage_.fissioned.size(), 1);
    size_t turn = 1;
    for (const auto& [buffer, offset] : stage_.prefetches) {
      const int64_t line = 64 / bytes_of(function_.kernel.buffers[buffer].dtype);
      for (int64_t lane = 0; lane < values_.scope.active; lane += line) {
        if (turn++ % turns != own_turn) continue;
        control_.prefetch(values_.address(buffer, values_.index(offset + lane)), 2);
      }
    }
  }

  void strips(const Span& span) {
    FissionEmitter fission(builder_, stage_, values_);
    control_.loop(builder_.index(0), span.count, strip_elements, [&](Val offset) {
      Val left = control_.subtract(span.count, offset);
      Val most = builder_.index(strip_elements);
      const Span strip{control_.add(span.first, offset),
                       control_.select(control_.less(left, most), left, most), span.total};
      for (size_t loop = 0; loop < stage_.fissioned.size(); ++loop) {
        each(stage_.vector_var, strip, [&] {
          fission.emit(loop, control_.subtract(values_.scope.vars[stage_.vector_var], strip.first));
          loop + 1 == stage_.fissioned.size() ? statements() : prefetch(loop + 1);
        });
      }
    });
  }

  // Lanes past the end of a loop must add nothing if they are parts of one result.
  bool can_fuse(const Statement& statement, const Accumulator& sum) const {
    const ValueEmitter::Scope& scope = values_.scope;
    const bool is_whole = scope.active == scope.lanes && scope.remaining == nullptr;
    const bool has_own_lanes = statement.kind == Statement::Kind::Reduce &&
                               stage_.vector_var != none && !stage_.is_serial(stage_.vector_var);
    const Expr& term = stage_.body[statement.value];
    // An earlier fissioned loop may have passed on the product without its factors.
    const auto is_known = [&](ExprId factor) { return scope.exprs[factor] != nullptr; };
    if (term.op != Op::Mul) return false;
    const bool sums_squares = statement.combine == Op::Add && is_float(term.dtype) &&
                              statement.kind != Statement::Kind::Scan &&
                              term.operands[0] == term.operands[1];
    return (statement.sums_products || sums_squares) && sum.dtype() == term.dtype &&
           sum.lanes() == scope.lanes && (is_whole || has_own_lanes) &&
           std::ranges::all_of(term.operands, is_known);
  }

  // Every load has been emitted by now, so an output may be the input that it updates.
  void statements() {
    prefetch(0);
    for (size_t i = 0; i < stage_.statements.size(); ++i) {
      const Statement& statement = stage_.statements[i];
      Val value = values_.widened(statement.value);
      if (stage_.accumulator_level(statement) == SIZE_MAX) {
        write(statement, value);
        continue;
      }
      const Accumulator& sum = *accumulator(i);
      if (can_fuse(statement, sum)) {
        const std::vector<ExprId>& factors = stage_.body[statement.value].operands;
        sum.add_product(values_.widened(factors[0]), values_.widened(factors[1]));
        continue;
      }
      const bool scans = statement.kind == Statement::Kind::Scan;
      if (scans && statement.exclusive) write(statement, result_of(i));
      value = convert(value, stage_.body[statement.value].dtype, sum.dtype());
      value = values_.masked(value, sum.identity());
      sum.add(values_.resize(value, values_.scope.active, sum.lanes(), sum.identity()));
      if (scans && !statement.exclusive) write(statement, result_of(i));
    }
  }

  void product() {
    const Product& loops = *stage_.product();
    const Blocks& blocks = stage_.blocks;
    const auto block = [&](AtomId number, Extent size, AtomId var) {
      Val step = function_.extent(size);
      Val first = control_.times(values_.scope.vars[number], step);
      return Span{first, control_.block_length(first, step, function_.extent(stage_.extent(var))),
                  stage_.extent(var)};
    };
    const Span rows = block(blocks.m_block, blocks.block_m, loops.m);
    const Span columns = block(blocks.n_block, blocks.block_n, loops.n);
    const Block whole{rows.first, rows.count, columns.first, columns.count};
    if (blocks.in_registers == none) {
      emit_block_product(function_, stage_, values_, whole, {});
      return epilogue(rows, columns);
    }
    emit_block_product(function_, stage_, values_, whole,
                       std::bind_front(&NestEmitter::finish_tile, this));
    // What is left lies below and beside the whole tiles.
    const auto cut = [&](const Span& span, int64_t unit) {
      Val rest = control_.modulo(span.count, unit);
      Val done = control_.subtract(span.count, rest);
      return std::pair{Span{span.first, done, span.total},
                       Span{control_.add(span.first, done), rest,
                            fixed_remainder(span.total, unit).value_or(unit)}};
    };
    const auto [upper, lower] = cut(rows, blocks.tile_rows);
    const Span beside = cut(columns, blocks.panel_width).second;
    if (lower.total != 0) epilogue(lower, columns);
    if (beside.total != 0) epilogue(upper, beside);
  }

  void epilogue(const Span& rows, const Span& columns) {
    const Product& loops = *stage_.product();
    each(loops.m, rows, [&] {
      values_.hoist();
      if (!stage_.fissioned.empty()) return strips(columns);
      each(loops.n, columns, [&] {
        values_.hoist();
        statements();
      });
    });
  }

  void finish_tile(Val first_row, Val column, const std::vector<Val>& sums) {
    const Product& loops = *stage_.product();
    ValueEmitter::Scope& scope = values_.scope;
    scope.lanes = lanes_of(sums[0]);
    scope.active = static_cast<int>(stage_.blocks.panel_width);
    scope.unbound |= stage_.body.space[loops.m].vars;
    values_.bind(loops.n, column);
    values_.hoist();
    const ValueEmitter::Scope shared = scope;
    for (int64_t row = 0; row < std::ssize(sums); ++row) {
      values_.bind(loops.m, control_.add(first_row, row));
      scope.exprs[stage_.blocks.in_registers] = sums[row];
      values_.hoist();
      statements();
      scope = shared;
    }
  }

  // Reads a square of `load` along `var`, and leaves it transposed in a stack slot.
  Val transpose_square(const Expr& load, AtomId var, Step step) {
    const int side = stage_.lanes;
    Ty line_type = memory_type(builder_, load.dtype, side);
    values_.scope.vars[var] = step.first;
    Val corner = values_.index(load.index);
    std::vector<Val> lines(side, LLVMConstNull(line_type));
    for (int line = 0; line < values_.scope.active; ++line) {
      Val stride = function_.extent(load.index.scale_of(stage_.vector_var));
      Val address = values_.address(
          load.buffer, control_.add(corner, control_.times(values_.clamped_lane(line), stride)));
      lines[line] = step.remaining != nullptr
                        ? values_.load_run(load.dtype, address, step.remaining, side)
                        : values_.load_run(load.dtype, address, step.count, side);
    }
    transpose_lines(builder_, lines);
    Val square = builder_.stack_slot(LLVMArrayType2(line_type, side));
    for (int line = 0; line < step.count; ++line) {
      control_.store(lines[line], control_.element(line_type, square, builder_.index(line)));
    }
    return square;
  }

  void squares(AtomId var) {
    in_steps(span_of(var), stage_.lanes, stage_.lanes, [&](Step step) {
      each(stage_.vector_var, span_of(stage_.vector_var), [&] {
        values_.hoist();
        std::vector<Val> squares;
        squares.reserve(stage_.transposed_loads.size());
        for (const ExprId load : stage_.transposed_loads) {
          squares.push_back(transpose_square(stage_.body[load], var, step));
        }
        Val count = step.remaining != nullptr ? step.remaining : builder_.index(step.count);
        control_.loop(builder_.index(0), count, 1, [&](Val line) {
          values_.bind(var, control_.add(step.first, line));
          for (size_t i = 0; i < squares.size(); ++i) {
            const ExprId load = stage_.transposed_loads[i];
            const DType dtype = stage_.body[load].dtype;
            Val at = control_.element(memory_type(builder_, dtype, stage_.lanes), squares[i], line);
            const int lanes = values_.scope.lanes;
            values_.scope.exprs[load] =
                from_memory(builder_, dtype, values_.load_run(dtype, at, lanes, lanes));
          }
          values_.hoist();
          statements();
        });
      });
    });
  }

  const FunctionState& function_;
  const TaskLoop& group_;
  const ScheduledStage& stage_;
  Builder& builder_;
  Control control_;
  ValueEmitter values_;
  Tile task_;
  Tile tile_;  // The same rows, as values of the last outer variable.
  NestEmitter* sequel_ = nullptr;
  std::vector<std::optional<Accumulator>> accumulators_;  // By copy and statement.
  int copies_ = 1;                                        // In the current block of the jam.
  std::vector<std::vector<Val>> hoisted_;                 // By copy and expression.
  std::vector<std::pair<ExprId, Val>> assumed_;  // What the current branch knows of conditions.
};

}  // namespace

void emit_stage(const FunctionState& function, const TaskLoop& group, const ScheduledStage& stage,
                Tile tile) {
  if (stage.attention()) return emit_attention(function, stage, tile.first);
  const auto emit = [&] { NestEmitter(function, group, stage, tile).emit(); };
  const std::optional<PlainCopy> copy = plain_copy(stage);
  if (!copy || function.kernel.buffers[copy->from].kind != Buffer::Kind::Input) return emit();
  Val are_apart = LLVMBuildICmp(function.builder.ir(), LLVMIntNE, function.buffers[copy->from],
                                function.buffers[copy->to], "");
  Control(function.builder).when(are_apart, emit);
}

}  // namespace fusewright::cpu
