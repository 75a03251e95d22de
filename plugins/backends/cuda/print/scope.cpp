#include "print/scope.hpp"

#include "print/operations.hpp"
#include "schedule/access.hpp"

namespace fusewright::cuda {

std::string buffer_name(const std::vector<Buffer>& buffers, BufferId id) {
  switch (buffers[id].kind) {
    case Buffer::Kind::Input: return text("in", id);
    case Buffer::Kind::Output: return text("out", id);
    case Buffer::Kind::Constant:
    case Buffer::Kind::Prepared: return text("constant", id);
    case Buffer::Kind::OnChip: return text("stitched", id);
    default: return text("temporary", id);
  }
}

Scope::Scope(Code& code, const Stage& stage, const std::vector<Buffer>& buffers)
    : code_(&code), stage_(&stage), buffers_(&buffers), names_(stage.body.size()) {
  Vars vars = stage.loops;
  if (const lowering::Product* product = stage.product()) {
    vars.insert(vars.end(), product->k.begin(), product->k.end());
    vars.insert(vars.end(), {product->m, product->n});
  }
  if (const lowering::Attention* attention = stage.attention())
    vars.insert(vars.end(), {attention->m, attention->key, attention->n, attention->dots[0].depth});
  for (const AtomId var : vars) unbound_ |= stage.body.space[var].vars;
  for (const ExprId id : stage.live.exprs) {
    if (stage.body[id].kind == Expr::Kind::Literal) names_[id] = literal(stage.body[id]);
  }
}

void Scope::bind(AtomId var, const std::string& value) {
  code_->line("const Index i", var, " = ", value, ';');
  unbound_ &= ~stage_->body.space[var].vars;
}

void Scope::bind(const FusedLoop& fused, const std::string& step) {
  for (auto var = fused.vars.begin(); var != fused.vars.end(); ++var) {
    const bool is_last = *var == fused.vars.back();
    const Extent below =
        is_last ? 1 : tiles_in(extent_of(*stage_, Vars(var + 1, fused.vars.end())), fused.lanes);
    const int lanes = is_last ? fused.lanes : 1;
    std::string digit = code_->quotient(step, below);
    if (var != fused.vars.begin())
      digit = code_->remainder(digit, tiles_in(stage_->extent(*var), lanes));
    bind(*var, lanes > 1 ? text(digit, " * ", lanes) : digit);
  }
  if (fused.lanes > 1) vectorise(fused.vars.back(), fused.lanes);
}

void Scope::vectorise(AtomId var, int lanes) {
  vector_var_ = lanes > 1 ? var : none;
  lanes_ = lanes;
}

void Scope::vectorise_aligned(AtomId var, int lanes) {
  vectorise(var, lanes);
  is_aligned_ = true;
}

bool Scope::is_one_access(const AffineExpr& offset, ExprId guard) const {
  return is_aligned_ ? offset.scale_of(vector_var_) == 1
                     : is_vector(*stage_, offset, guard, vector_var_, lanes_);
}

std::string Scope::atom(AtomId id) const {
  const lowering::Atom& atom = stage_->body.space[id];
  if (atom.kind == lowering::Atom::Kind::Computed) return text("Index(", names_[atom.expr], ')');
  if (atom.kind == lowering::Atom::Kind::Var) {
    return id == vector_var_ && before_lanes_ ? text("(i", id, " + lane)") : text('i', id);
  }
  const std::string digit = code_->quotient(text('(', index(atom.of), ')'), atom.divisor);
  return text('(', atom.wraps ? code_->remainder(digit, atom.extent) : digit, ')');
}

std::string Scope::index(const AffineExpr& index) const {
  std::string sum;
  const auto add = [&](const std::string& factor, Extent scale) {
    const bool is_negative = scale.number() && scale.hint() < 0;
    const std::string size = code_->number(is_negative ? -scale : scale);
    sum += sum.empty() ? (is_negative ? "-" : "") : (is_negative ? " - " : " + ");
    sum += factor.empty() ? size : size == "1" ? factor : text(factor, " * ", size);
  };
  for (const lowering::Term& term : index.terms) add(atom(term.atom), term.scale);
  if (index.offset != 0 || sum.empty()) add("", index.offset);
  return sum;
}

std::string Scope::address(BufferId buffer, const AffineExpr& offset) const {
  const std::string name = buffer_name(*buffers_, buffer);
  return offset == AffineExpr() ? name : text(name, " + (", index(offset), ')');
}

std::string Scope::expression(const Expr& expr) const {
  std::vector<std::string> operands;
  operands.reserve(expr.operands.size());
  for (const ExprId operand : expr.operands) operands.push_back(names_[operand]);
  switch (expr.kind) {
    case Expr::Kind::Load: {
      const std::string load = text("load(", address(expr.buffer, expr.index), ')');
      return expr.guard == none ? load
                                : text(names_[expr.guard], " ? ", load, " : ", expr.dtype, "()");
    }
    case Expr::Kind::Apply:
      return operation(expr.op, stage_->body[expr.operands.back()].dtype, expr.dtype, operands);
    case Expr::Kind::MultiplyAdd:
      return multiply_add(expr.dtype, operands[0], operands[1], operands[2]);
    case Expr::Kind::Position: return index(expr.index);
    case Expr::Kind::Within:
      return text("Count(", index(expr.index), ") < ", code_->number(expr.bound));
    case Expr::Kind::Checked:
      return text("checked(", operands[0], ", ", code_->number(expr.bound), ", ",
                  expr.guard == none ? "true" : names_[expr.guard], ", status)");
    case Expr::Kind::Random:
      return text("uniform<", expr.dtype, ">(", static_cast<uint64_t>(expr.number), "ULL, ",
                  joined(operands), ')');
    default: return literal(expr);
  }
}

void Scope::define(ExprId id) {
  const Expr& expr = stage_->body[id];
  code_->line("const ", expr.dtype, " v", id, " = ", expression(expr), ';');
  names_[id] = text('v', id);
}

void Scope::hoist(const std::vector<ExprId>& exprs) {
  const lowering::VarSet varying = vector_var_ == none ? 0 : stage_->body.space[vector_var_].vars;
  for (const ExprId id : exprs) {
    if (names_[id].empty() && (stage_->body[id].vars & (unbound_ | varying)) == 0) define(id);
  }
}

void Scope::load_lanes(ExprId id) {
  const Expr& expr = stage_->body[id];
  const bool has_guard = expr.guard != none;
  if (has_guard && (stage_->body[expr.guard].vars & stage_->body.space[vector_var_].vars) != 0)
    return;
  if (stage_->body.space.lane_stride(expr.index, vector_var_, lanes_) == 0) return define(id);
  if (!is_one_access(expr.index, expr.guard)) return;
  const std::string load = text("load_lanes<", lanes_, ">(", address(expr.buffer, expr.index), ')');
  const std::string type = text("Lanes<", expr.dtype, ", ", lanes_, '>');
  code_->line("const auto v", id, " = ",
              has_guard ? text(names_[expr.guard], " ? ", load, " : ", type, "()") : load, ';');
  names_[id] = text('v', id, ".at[lane]");
}

void Scope::load_ahead(const std::vector<ExprId>& exprs) {
  hoist(exprs);
  if (lanes_ == 1) return;
  for (const ExprId id : exprs) {
    const Expr& expr = stage_->body[id];
    if (names_[id].empty() && expr.kind == Expr::Kind::Load && (expr.vars & unbound_) == 0)
      load_lanes(id);
  }
}

void Scope::each_lane(const std::vector<ExprId>& exprs,
                      const std::function<void(Scope&)>& body) const {
  Scope inner = *this;
  inner.load_ahead(exprs);
  if (lanes_ == 1) return body(inner);
  inner.before_lanes_ = code_->end();
  code_->unrolled("lane", lanes_, [&] {
    for (const ExprId id : exprs) {
      if (inner[id].empty()) inner.define(id);
    }
    body(inner);
  });
  for (const std::string& line : inner.after_lanes_) code_->add(line);
}

void Scope::store(const Statement& statement, const std::string& value, const std::string& shift) {
  const DType dtype = (*buffers_)[statement.buffer].dtype;
  if (!is_one_access(statement.offset, none)) {
    return code_->line("store<", dtype, ">(", address(statement.buffer, statement.offset), shift,
                       ", ", value, ");");
  }
  const std::string lanes = text("result", &statement - stage_->statements.data());
  const Code::Place before = *std::exchange(before_lanes_, std::nullopt);
  code_->insert(before, text("Lanes<", dtype, ", ", lanes_, "> ", lanes, ';'));
  code_->line(lanes, ".at[lane] = ", value, ';');
  after_lanes_.push_back(
      text("store_lanes(", address(statement.buffer, statement.offset), shift, ", ", lanes, ");"));
  before_lanes_ = before;
}

}  // namespace fusewright::cuda
