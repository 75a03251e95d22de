#include "lowering/ir/expr.hpp"

#include <algorithm>
#include <bit>
#include <limits>

namespace fusewright::lowering {

int operation_cost(Op op, DType dtype) {
  const auto among = [op](std::initializer_list<Op> names) {
    return std::ranges::find(names, op) != names.end();
  };
  const int rounding = is_half(dtype) ? 2 : 0;
  if (among({Op::Add, Op::Mul, Op::Sub, Op::Cast, Op::Select, Op::Neg, Op::Abs, Op::Equal, Op::Less,
             Op::LessEqual, Op::And, Op::Or, Op::Xor, Op::Not, Op::Floor, Op::Ceil, Op::Round})) {
    return 1 + rounding;
  }
  if (among({Op::BitCast, Op::Complex, Op::Real, Op::Imag})) return 0;
  if (among({Op::Max, Op::Min, Op::Sign, Op::ShiftLeft, Op::ShiftRight})) return 3 + rounding;
  if (among({Op::Div, Op::Sqrt, Op::Rsqrt}) && is_float(dtype)) return 7;
  if (among({Op::Exp, Op::Log, Op::Tanh, Op::Erf, Op::Sigmoid}) && dtype != DType::Float64)
    return 18;
  return 60;
}

uint64_t mix(uint64_t hash, const AffineExpr& index) {
  hash = mix(hash, index.offset.hint());
  for (const Term& term : index.terms) hash = mix(mix(hash, term.atom), term.scale.hint());
  return hash;
}

ExprId Body::add(Expr expr) {
  expr.vars = space.vars(expr.index);
  if (expr.guard != none) expr.vars |= exprs_[expr.guard].vars;
  uint64_t hash = mix(static_cast<uint64_t>(expr.op), static_cast<uint64_t>(expr.kind));
  hash = mix(mix(mix(mix(hash, expr.guard), expr.buffer), expr.number), expr.index);
  for (const ExprId operand : expr.operands) {
    expr.vars |= exprs_[operand].vars;
    hash = mix(hash, operand);
  }
  const auto [first, last] = by_hash_.equal_range(hash);
  for (auto same = first; same != last; ++same) {
    if (exprs_[same->second] == expr) return same->second;
  }
  by_hash_.emplace(hash, size());
  exprs_.push_back(std::move(expr));
  return size() - 1;
}

ExprId Body::literal(DType dtype, double value) {
  return integer(dtype,
                 is_float(dtype) ? std::bit_cast<int64_t>(value) : static_cast<int64_t>(value));
}

ExprId Body::integer(DType dtype, int64_t value) { return add({.dtype = dtype, .number = value}); }

ExprId Body::identity(Op combine, DType dtype) {
  if (combine == Op::Add || combine == Op::Mul) return literal(dtype, combine == Op::Add ? 0 : 1);
  const bool lowest = combine == Op::Max;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (is_float(dtype)) return literal(dtype, lowest ? -infinity : infinity);
  if (dtype == DType::Bool) return integer(dtype, lowest ? 0 : 1);
  const uint64_t ones = ~uint64_t{0} >> (64 - 8 * bytes_of(dtype));
  if (is_unsigned(dtype)) return integer(dtype, lowest ? 0 : static_cast<int64_t>(ones));
  const auto highest = static_cast<int64_t>(ones >> 1);
  return integer(dtype, lowest ? -highest - 1 : highest);
}

ExprId Body::load(BufferId buffer, DType dtype, AffineExpr offset, ExprId guard) {
  return add({.kind = Expr::Kind::Load,
              .dtype = dtype,
              .guard = guard,
              .buffer = buffer,
              .index = std::move(offset)});
}

ExprId Body::apply(Op op, DType dtype, std::vector<ExprId> operands) {
  return add({Expr::Kind::Apply, dtype, op, std::move(operands)});
}

ExprId Body::cast(ExprId value, DType dtype) {
  return exprs_[value].dtype == dtype ? value : apply(Op::Cast, dtype, {value});
}

ExprId Body::position(AffineExpr index) {
  return add({.kind = Expr::Kind::Position, .index = std::move(index)});
}

std::optional<ExprId> Body::within(const AffineExpr& index, Extent extent) {
  const Range range = space.range(index);
  if (extent == 0 || surely_below(range.high, 0) || surely_at_most(extent, range.low))
    return std::nullopt;
  if (surely_at_most(0, range.low) && surely_below(range.high, extent)) return none;
  AffineExpr quotient;
  if (const Extent factor = space.clean_factor(index, extent, quotient); factor != 1) {
    return within(quotient, *exact_quotient(extent, factor));
  }
  return add({.kind = Expr::Kind::Within, .dtype = DType::Bool, .index = index, .bound = extent});
}

ExprId Body::both(ExprId a, ExprId b) {
  if (a == none || a == b) return b;
  return b == none ? a : apply(Op::And, DType::Bool, {a, b});
}

Body::Reach Body::reach(std::vector<ExprId> roots,
                        std::span<const AffineExpr* const> indices) const {
  std::vector<char> seen_exprs(size());
  std::vector<char> seen_atoms(space.size());
  std::vector<const AffineExpr*> pending(indices.begin(), indices.end());
  while (!roots.empty() || !pending.empty()) {
    if (pending.empty()) {
      const ExprId expr = roots.back();
      roots.pop_back();
      if (expr == none || std::exchange(seen_exprs[expr], 1) != 0) continue;
      roots.insert(roots.end(), exprs_[expr].operands.begin(), exprs_[expr].operands.end());
      roots.push_back(exprs_[expr].guard);
      pending.push_back(&exprs_[expr].index);
    }
    const AffineExpr* index = pending.back();
    pending.pop_back();
    for (const Term& term : index->terms) {
      if (std::exchange(seen_atoms[term.atom], 1) != 0) continue;
      pending.push_back(&space[term.atom].of);
      roots.push_back(space[term.atom].expr);
    }
  }
  Reach reached;
  for (ExprId expr = 0; expr < size(); ++expr) {
    if (seen_exprs[expr] != 0) reached.exprs.push_back(expr);
  }
  for (AtomId atom = 0; atom < space.size(); ++atom) {
    if (seen_atoms[atom] != 0) reached.atoms.push_back(atom);
  }
  return reached;
}

}  // namespace fusewright::lowering
