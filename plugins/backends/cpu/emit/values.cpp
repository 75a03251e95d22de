#include "emit/values.hpp"

#include <bit>

#include "emit/abi.hpp"
#include "emit/lookup.hpp"
#include "ops/ops.hpp"

namespace fusewright::cpu {

ValueEmitter::ValueEmitter(const FunctionState& function, const ScheduledStage& stage)
    : function_(function),
      stage_(stage),
      builder_(function.builder),
      control_(function.builder),
      varying_(stage.vector_var == none ? 0 : stage.body.space[stage.vector_var].vars) {
  scope.exprs.resize(stage.body.size());
  scope.vars.resize(stage.body.space.size(), builder_.index(0));
  std::vector<AtomId> loops = stage.loops;
  if (const Product* product = stage.product()) {
    loops.insert(loops.end(), {product->m, product->n});
  }
  for (const AtomId var : loops) scope.unbound |= stage.body.space[var].vars;
}

void ValueEmitter::bind(AtomId var, Val value) {
  scope.vars[var] = value;
  scope.unbound &= ~stage_.body.space[var].vars;
}

void ValueEmitter::hoist() {
  const VarSet depth =
      stage_.product() ? stage_.body.space.vars(stage_.body.space.count(stage_.product()->k)) : 0;
  for (const ExprId id : stage_.live.exprs) {
    const Expr& expr = stage_.body[id];
    if (scope.exprs[id] != nullptr || (expr.vars & (scope.unbound | depth)) != 0) continue;
    scope.exprs[id] = emit(expr);
  }
}

Val ValueEmitter::spread(Val value, int lanes) const {
  return lanes_of(value) == lanes ? value : builder_.splat(value, lanes);
}

Val ValueEmitter::widened(ExprId expr) const { return spread(scope.exprs[expr], scope.lanes); }

Val ValueEmitter::index_in(const AffineExpr& index, int lanes) const {
  Val uniform = function_.extent(index.offset);
  Val varied = nullptr;
  // It is added last, so that the copies of a jam share all else.
  Extent shift = 0;
  for (const Term& term : index.terms) {
    if (term.atom == stage_.jam.var) shift += term.scale * scope.copy;
    if (term.atom == stage_.jam.unrolled) {
      shift += term.scale * scope.step;
      continue;
    }
    const Atom& atom = stage_.body.space[term.atom];
    const int width = (atom.vars & varying_) != 0 ? lanes : 1;
    Val value = scope.vars[term.atom];
    if (atom.kind == Atom::Kind::Computed) {
      value = scope.exprs[atom.expr];
    } else if (atom.kind == Atom::Kind::DivMod) {
      value = index_in(atom.of, width);
      // Vectors have no multiply of 64 bits, with which to divide.
      const bool narrows = width > 1 && stage_.body.space.is_fixed(AffineExpr::of(term.atom)) &&
                           stage_.body.space.range(atom.of).high.hint() < INT32_MAX / 2;
      Ty wide = LLVMTypeOf(value);
      if (narrows) {
        value = LLVMBuildTrunc(builder_.ir(), value, with_lanes(builder_.int_type(32), width), "");
      }
      value = control_.divide(value, function_.extent(atom.divisor));
      if (atom.wraps) value = control_.modulo(value, function_.extent(atom.extent));
      if (narrows) value = LLVMBuildZExt(builder_.ir(), value, wide, "");
    } else if (width > 1) {
      value = control_.add(builder_.splat(value, width), control_.ramp(64, width, 1));
    }
    value = control_.times(value, function_.extent(term.scale));
    if (lanes_of(value) == 1) {
      uniform = control_.add(value, uniform);
    } else {
      varied = varied == nullptr ? value : control_.add(varied, value);
    }
  }
  if (shift != 0) uniform = control_.add(uniform, function_.extent(shift));
  return varied == nullptr ? spread(uniform, lanes) : control_.add(varied, spread(uniform, lanes));
}

std::optional<Extent> ValueEmitter::stride_of(const AffineExpr& index) const {
  if (scope.lanes == 1) return 0;
  return stage_.body.space.lane_stride(index, stage_.vector_var, scope.lanes);
}

Val ValueEmitter::within(const Expr& expr, int lanes) const {
  const std::optional<Extent> stride = stride_of(expr.index);
  bool narrows =
      lanes > 1 && stride && stage_.body.space.is_fixed(expr.index) && expr.bound.number();
  if (narrows) {
    const Range range = stage_.body.space.range(expr.index);
    narrows = std::max({-range.low.hint(), range.high.hint(), expr.bound.hint()}) < INT32_MAX / 2;
  }
  Ty type = builder_.int_type(narrows ? 32 : 64);
  Val position = index_in(expr.index, narrows ? 1 : lanes);
  if (narrows) {
    position =
        control_.add(builder_.splat(LLVMBuildTrunc(builder_.ir(), position, type, ""), lanes),
                     control_.ramp(32, lanes, stride->hint()));
  }
  return LLVMBuildICmp(
      builder_.ir(), LLVMIntULT, position,
      builder_.splat(LLVMBuildTruncOrBitCast(builder_.ir(), function_.extent(expr.bound), type, ""),
                     lanes),
      "");
}

Val ValueEmitter::first_lanes(Val count, int lanes) const {
  Val narrow = LLVMBuildTrunc(builder_.ir(), count, builder_.int_type(32), "");
  return control_.less(control_.ramp(32, lanes, 1), builder_.splat(narrow, lanes));
}

Val ValueEmitter::masked(Val value, Val filler) const {
  if (scope.remaining == nullptr) return value;
  return control_.select(first_lanes(scope.remaining, scope.lanes), value,
                         spread(filler, scope.lanes));
}

Val ValueEmitter::clamped_lane(int lane) const {
  if (scope.remaining == nullptr || lane == 0) return builder_.index(lane);
  return control_.least(builder_.index(lane), control_.add(scope.remaining, -1));
}

// The lanes that are active and that `guard`, which may be null, allows.
Val ValueEmitter::live_lanes(Val guard, int lanes) const {
  Ty flag = builder_.int_type(1);
  Val allowed = spread(guard != nullptr ? guard : LLVMConstInt(flag, 1, 0), lanes);
  if (lanes > 1 && scope.remaining != nullptr) return masked(allowed, LLVMConstNull(flag));
  return lanes == 1 ? allowed : resize(allowed, scope.active, lanes);
}

Val ValueEmitter::checked(const Expr& expr, int lanes) const {
  LLVMBuilderRef ir = builder_.ir();
  const DType dtype = stage_.body[expr.operands[0]].dtype;
  Ty wide = with_lanes(builder_.int_type(64), lanes);
  Val given = LLVMBuildIntCast2(ir, spread(scope.exprs[expr.operands[0]], lanes), wide,
                                is_signed(dtype) ? 1 : 0, "");
  Val zero = LLVMConstNull(wide);
  Val bound = builder_.splat(function_.extent(expr.bound), lanes);
  Val position = given;
  if (is_signed(dtype)) {
    position = control_.select(control_.less(given, zero), control_.add(given, bound), given);
  }
  Val valid = LLVMBuildICmp(ir, LLVMIntULT, position, bound, "");
  Val guard = expr.guard == none ? nullptr : scope.exprs[expr.guard];
  Val bad = LLVMBuildAnd(ir, LLVMBuildNot(ir, valid, ""), live_lanes(guard, lanes), "");
  control_.when(reduce_lanes(builder_, Op::Max, DType::Bool, bad), [&] {
    Val worst = reduce_lanes(builder_, Op::Max, DType::Int64,
                             control_.select(bad, given, control_.add(zero, INT64_MIN)));
    const auto field = [&](size_t offset) {
      return control_.element(builder_.int_type(8), function_.frame, builder_.index(offset));
    };
    control_.store(worst, field(offsetof(Frame, bad_index)));
    control_.store(function_.extent(expr.bound + 1), field(offsetof(Frame, bad_extent)));
  });
  return control_.select(valid, position, zero);
}

// A load gives zeros where its guard is false, which is all that the Select of a Pad asks.
bool ValueEmitter::selects_guarded_zero(const Expr& expr) const {
  if (expr.op != Op::Select) return false;
  const Expr& kept = stage_.body[expr.operands[1]];
  const Expr& fill = stage_.body[expr.operands[2]];
  return kept.kind == Expr::Kind::Load && kept.guard == expr.operands[0] &&
         fill.kind == Expr::Kind::Literal && fill.number == 0;
}

Val ValueEmitter::emit(const Expr& expr) {
  const int lanes = (expr.vars & varying_) != 0 ? scope.lanes : 1;
  std::vector<Val> operands;
  operands.reserve(expr.operands.size());
  for (const ExprId operand : expr.operands)
    operands.push_back(spread(scope.exprs[operand], lanes));
  switch (expr.kind) {
    case Expr::Kind::Literal:
      if (!is_float(expr.dtype)) return int_constant(builder_, expr.dtype, expr.number, 1);
      return float_constant(builder_, expr.dtype, std::bit_cast<double>(expr.number), 1);
    case Expr::Kind::Load:
      return spread(
          load(expr.buffer, expr.index, expr.guard == none ? nullptr : scope.exprs[expr.guard]),
          lanes);
    case Expr::Kind::Apply:
      if (selects_guarded_zero(expr)) return operands[1];
      if (expr.is_at_most_zero && expr.dtype == DType::Float32)
        return exp_of_nonpositive(builder_, operands[0]);
      return elementwise(builder_, expr.op, stage_.body[expr.operands.back()].dtype, expr.dtype,
                         operands);
    case Expr::Kind::MultiplyAdd:
      return multiply_add(builder_, expr.dtype, operands[0], operands[1], operands[2]);
    case Expr::Kind::Lookup: return look_up(builder_, function_.buffers[expr.buffer], operands[0]);
    case Expr::Kind::Position: return index_in(expr.index, lanes);
    case Expr::Kind::Within: return within(expr, lanes);
    case Expr::Kind::Checked: return checked(expr, lanes);
    default: return random_uniform(builder_, expr.dtype, expr.number, operands[0], operands[1]);
  }
}

}  // namespace fusewright::cpu
