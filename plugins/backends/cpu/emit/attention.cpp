#include "emit/attention.hpp"

#include <algorithm>
#include <cmath>

#include "ops/ops.hpp"

namespace fusewright::cpu {
namespace {

constexpr DType float32 = DType::Float32;
// It divides the lanes of every machine, so a last tile of rows never leaves the weights.
constexpr int64_t tile_rows = 4;

ScheduledStage part_of(ScheduledStage stage, const std::vector<ExprId>& roots, AtomId vector_var,
                       int lanes, const std::vector<ExprId>& given) {
  const Attention attention = *stage.attention();
  stage.form = LoopNest{};
  stage.loops.insert(stage.loops.end(), {attention.m, attention.key, attention.n});
  for (const Attention::Dots& dots : attention.dots) stage.loops.push_back(dots.depth);
  stage.vector_var = vector_var;
  stage.lanes = lanes;
  for (const ExprId id : given) {
    Expr& expr = stage.body[id];
    expr = {.kind = Expr::Kind::Product, .dtype = expr.dtype, .vars = expr.vars};
  }
  stage.live = stage.body.reach(roots, {});
  return stage;
}

bool is_part(const Expr& expr, int64_t part) {
  return expr.kind == Expr::Kind::Product && expr.number == part;
}

bool is_statistic(const Expr& expr) {
  return is_part(expr, Attention::peak) || is_part(expr, Attention::total);
}

}  // namespace

AttentionEmitter::Part::Part(const AttentionEmitter& owner, const std::vector<ExprId>& roots,
                             AtomId vector_var, const std::vector<ExprId>& given)
    : owner(owner),
      stage(part_of(owner.stage_, roots, vector_var, owner.lanes_, given)),
      values(owner.function_, stage) {
  for (const auto& [var, value] : owner.task_vars_) values.bind(var, value);
  values.hoist();
}

void AttentionEmitter::Part::within(const std::function<void()>& body) {
  const ValueEmitter::Scope outside = values.scope;
  body();
  values.scope = outside;
}

void AttentionEmitter::Part::bind_vector(Val first, Val remaining) {
  values.bind(stage.vector_var, first);
  values.scope.lanes = values.scope.active = stage.lanes;
  values.scope.remaining = remaining;
}

void AttentionEmitter::Part::each_vector(Val first, Val count,
                                         const std::function<void(Val)>& body) {
  const Control& control = owner.control_;
  const auto step = [&](Val offset, Val remaining) {
    within([&] {
      bind_vector(control.add(first, offset), remaining);
      body(offset);
    });
  };
  Val rest = control.modulo(count, stage.lanes);
  Val whole = control.subtract(count, rest);
  control.loop(owner.builder_.index(0), whole, stage.lanes, [&](Val at) { step(at, nullptr); });
  control.when(control.less(whole, count), [&] { step(whole, rest); });
}

Val AttentionEmitter::Part::result(ExprId expr) {
  values.hoist();
  return values.widened(expr);
}

AttentionEmitter::AttentionEmitter(const FunctionState& function, const ScheduledStage& stage,
                                   Val task)
    : function_(function),
      stage_(stage),
      attention_(*stage.attention()),
      blocks_(stage.key_blocks),
      builder_(function.builder),
      control_(function.builder),
      lanes_(builder_.machine().vector_bytes / 4),
      workspace_(stage, lanes_) {
  for (auto var = stage.outer.rbegin(); var != stage.outer.rend(); ++var) {
    Val extent = function.extent(stage.extent(*var));
    task_vars_.emplace_back(*var, control_.modulo(task, extent));
    task = control_.divide(task, extent);
  }
  first_row_ = control_.times(task_vars_[0].second, blocks_.rows);
  rows_ = builder_.index(blocks_.rows);
  if (!blocks_.has_few_rows)
    rows_ = control_.block_length(first_row_, rows_, function.extent(stage.extent(attention_.m)));
  for (const Attention::Dots& dots : attention_.dots)
    keys_.push_back(lines_of(dots.key, dots.depth));
  values_ = lines_of(attention_.value, attention_.n);
  stores_peaks_ = std::ranges::any_of(stage.statements, [&](const Statement& statement) {
    return is_part(stage.body[statement.value], Attention::peak);
  });
}

AttentionEmitter::Lines AttentionEmitter::lines_of(ExprId load, AtomId along) {
  const Expr& expr = stage_.body[load];
  const Part part(*this, {}, none);
  const Extent stride = *stage_.body.space.lane_stride(expr.index, attention_.key, INT64_MAX);
  return {part.values.address(expr.buffer, part.values.index(expr.index)), function_.extent(stride),
          expr.dtype, stage_.extent(along).hint()};
}

void AttentionEmitter::emit() {
  clear();
  read_queries();
  Val all = function_.extent(stage_.extent(attention_.key));
  control_.loop(builder_.index(0), all, blocks_.keys, [&](Val first) {
    take({first, control_.block_length(first, builder_.index(blocks_.keys), all)});
  });
  write_results();
}

void AttentionEmitter::clear() {
  Val rows = blocks_.has_few_rows ? rows_ : control_.round_up(rows_, tile_rows);
  control_.loop(builder_.index(0), control_.times(rows, workspace_.sum_length), lanes_,
                [&](Val at) { store(number(0, lanes_), workspace_.sums, at); });
  for (int64_t row = 0; row < blocks_.rows && attention_.has_softmax; row += lanes_) {
    store(number(-HUGE_VAL, lanes_), workspace_.peaks, builder_.index(row));
    store(number(0, lanes_), workspace_.totals, builder_.index(row));
  }
}

Val AttentionEmitter::raise_peak(Val peak, Val row) {
  const int lanes = lanes_of(peak);
  // While a row has seen only -infinity, its weights are 0 rather than NaN.
  Val shift = control_.select(compare(LLVMRealOEQ, peak, -HUGE_VAL), number(0, lanes), peak);
  Val before = load(workspace_.peaks, row, lanes);
  store(exp_of_nonpositive(builder_, apply(Op::Sub, {before, shift})), workspace_.decays, row);
  store(peak, workspace_.peaks, row);
  return shift;
}

void AttentionEmitter::add_to_total(Val sum, Val row) {
  const int lanes = lanes_of(sum);
  store(multiply_add(load(workspace_.totals, row, lanes), load(workspace_.decays, row, lanes), sum),
        workspace_.totals, row);
}

void AttentionEmitter::add_tile(const Keys& keys, Val first_row, int64_t rows, int64_t first,
                                int64_t vectors, int64_t row_step, int64_t key_step) {
  std::vector<Val> sums(rows * vectors);
  for (Val& sum : sums) sum = variable(number(0, lanes_));
  Val weights = control_.times(first_row, row_step);
  control_.loop(builder_.index(0), keys.count, 1, [&](Val key) {
    Val source = line(values_, control_.add(keys.first, key));
    std::vector<Val> pieces(vectors);
    for (int64_t i = 0; i < vectors; ++i)
      pieces[i] = load_piece(values_, source, (first + i) * lanes_);
    Val at = control_.add(weights, control_.times(key, key_step));
    auto sum = sums.begin();
    for (int64_t row = 0; row < rows; ++row) {
      Val weight = builder_.splat(load(workspace_.dots[0] + row * row_step, at, 1), lanes_);
      for (Val piece : pieces) {
        control_.store(multiply_add(weight, piece, value_of(*sum)), *sum);
        ++sum;
      }
    }
  });
  Val corner = control_.times(first_row, workspace_.sum_length);
  auto sum = sums.begin();
  for (int64_t row = 0; row < rows; ++row) {
    Val decay = attention_.has_softmax
                    ? builder_.splat(load(workspace_.decays + row, first_row, 1), lanes_)
                    : number(1, lanes_);
    for (int64_t i = first; i < first + vectors; ++i) {
      const int64_t part = workspace_.sums + row * workspace_.sum_length + i * lanes_;
      store(multiply_add(load(part, corner, lanes_), decay, value_of(*sum++)), part, corner);
    }
  }
}

void AttentionEmitter::add_values(const Keys& keys, int64_t row_step, int64_t key_step) {
  const int64_t all = workspace_.sum_length / lanes_;
  const int64_t registers = builder_.machine().vector_registers - (builder_.machine().fma ? 1 : 2);
  const auto tiles = [&](Val begin, Val end, int64_t rows) {
    const int64_t width = ceil_div(all, ceil_div(all, registers / (rows + 1)));
    for (int64_t first = 0; first < all; first += width) {
      control_.loop(begin, end, rows, [&](Val row) {
        add_tile(keys, row, rows, first, std::min(width, all - first), row_step, key_step);
      });
    }
  };
  if (!blocks_.has_few_rows) return tiles(builder_.index(0), rows_, tile_rows);
  const int64_t rest = blocks_.rows % tile_rows;
  tiles(builder_.index(0), builder_.index(blocks_.rows - rest), tile_rows);
  if (rest != 0) tiles(builder_.index(blocks_.rows - rest), rows_, rest);
}

void AttentionEmitter::write_statistics(ValueEmitter& values, Val row, Val total) const {
  for (const Statement& statement : stage_.statements) {
    const Expr& expr = stage_.body[statement.value];
    if (!is_statistic(expr)) continue;
    // By the formula, a row with no key sums exp(-inf + inf).
    Val value = is_part(expr, Attention::peak)
                    ? load(workspace_.peaks, row, 1)
                    : control_.select(compare(LLVMRealOEQ, total, 0), number(NAN, 1), total);
    values.store(statement.buffer, statement.offset, value);
  }
}

void AttentionEmitter::write_results() {
  std::vector<Statement> statements = stage_.statements;
  std::erase_if(statements, [&](const Statement& s) { return is_statistic(stage_.body[s.value]); });
  std::vector<ExprId> roots(statements.size());
  std::ranges::transform(statements, roots.begin(), &Statement::value);
  Part part(*this, roots, attention_.n);
  const ExprId result = part.stage.product_result();
  control_.loop(builder_.index(0), rows_, 1, [&](Val row) {
    part.within([&] {
      bind_row(part.values, row);
      part.values.hoist();
      Val total = attention_.has_softmax ? load(workspace_.totals, row, 1) : number(1, 1);
      write_statistics(part.values, row, total);
      if (attention_.empty_rows == EmptyRows::Zero)
        total = control_.select(compare(LLVMRealOEQ, total, 0), number(1, 1), total);
      Val factor = builder_.splat(apply(Op::Div, {number(1, 1), total}), lanes_);
      Val start = control_.times(row, workspace_.sum_length);
      part.each_vector(builder_.index(0), builder_.index(values_.length), [&](Val column) {
        Val y =
            apply(Op::Mul, {load(workspace_.sums, control_.add(start, column), lanes_), factor});
        if (attention_.empty_rows == EmptyRows::ZeroIfNaN)
          y = control_.select(compare(LLVMRealOGT, total, 0), y, number(0, lanes_));
        if (result != none) part.values.scope.exprs[result] = y;
        part.values.hoist();
        for (const Statement& statement : statements) {
          part.values.store(statement.buffer, statement.offset,
                            part.values.widened(statement.value));
        }
      });
    });
  });
}

void AttentionEmitter::bind_row(ValueEmitter& values, Val row) const {
  if (blocks_.sharers == none) return values.bind(attention_.m, control_.add(first_row_, row));
  const int64_t own = stage_.extent(attention_.m).hint();
  values.bind(blocks_.sharers, control_.divide(row, own));
  values.bind(attention_.m, control_.modulo(row, own));
}

Val AttentionEmitter::place(int64_t part, Val offset) const {
  Ty element = register_type(builder_, float32, 1);
  Val moved = control_.element(element, function_.buffers[blocks_.workspace], offset);
  return control_.element(element, moved, builder_.index(part));
}

Val AttentionEmitter::load(int64_t part, Val offset, int lanes) const {
  return control_.load(register_type(builder_, float32, lanes), place(part, offset));
}

void AttentionEmitter::store(Val value, int64_t part, Val offset) const {
  control_.store(value, place(part, offset));
}

Val AttentionEmitter::line(const Lines& lines, Val key) const {
  return control_.element(memory_type(builder_, lines.dtype, 1), lines.first,
                          control_.times(key, lines.stride));
}

Val AttentionEmitter::load_piece(const Lines& lines, Val line, int64_t first) const {
  Ty element = memory_type(builder_, lines.dtype, 1);
  const auto count = static_cast<int>(std::min<int64_t>(lanes_, lines.length - first));
  Val piece = control_.load(with_lanes(element, count),
                            control_.element(element, line, builder_.index(first)));
  if (count < lanes_) {
    std::vector<int> mask(lanes_);
    for (int lane = 0; lane < lanes_; ++lane) mask[lane] = std::min(lane, count);
    piece = builder_.shuffle(piece, LLVMConstNull(LLVMTypeOf(piece)), mask);
  }
  return from_memory(builder_, lines.dtype, piece);
}

Val AttentionEmitter::load_element(const Lines& lines, Val line, Val position) const {
  Ty element = memory_type(builder_, lines.dtype, 1);
  return from_memory(builder_, lines.dtype,
                     control_.load(element, control_.element(element, line, position)));
}

Val AttentionEmitter::number(double value, int lanes) const {
  return float_constant(builder_, float32, value, lanes);
}

Val AttentionEmitter::variable(Val initial) const {
  Val slot = builder_.stack_slot(LLVMTypeOf(initial));
  control_.store(initial, slot);
  return slot;
}

Val AttentionEmitter::value_of(Val variable) const {
  return control_.load(LLVMGetAllocatedType(variable), variable);
}

Val AttentionEmitter::apply(Op op, const std::vector<Val>& operands) const {
  return elementwise(builder_, op, float32, float32, operands);
}

Val AttentionEmitter::multiply_add(Val a, Val b, Val c) const {
  return cpu::multiply_add(builder_, float32, a, b, c);
}

Val AttentionEmitter::compare(LLVMRealPredicate predicate, Val a, double b) const {
  return LLVMBuildFCmp(builder_.ir(), predicate, a, number(b, lanes_of(a)), "");
}

// A NaN reaches the result through its own exponential, so only a stored peak need keep it.
Val AttentionEmitter::larger(Val running, Val score) const {
  if (stores_peaks_) return apply(Op::Max, {running, score});
  return control_.select(LLVMBuildFCmp(builder_.ir(), LLVMRealOGT, score, running, ""), score,
                         running);
}

void emit_attention(const FunctionState& function, const ScheduledStage& stage, Val task) {
  (stage.key_blocks.has_few_rows ? emit_few_rows : emit_many_rows)(function, stage, task);
}

}  // namespace fusewright::cpu
