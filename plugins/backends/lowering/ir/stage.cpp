#include "lowering/ir/stage.hpp"

#include <algorithm>

namespace fusewright::lowering {

void Stage::find_live() {
  std::vector<ExprId> roots;
  std::vector<const AffineExpr*> offsets;
  for (const Statement& statement : statements) {
    roots.insert(roots.end(), {statement.value, statement.identity});
    offsets.push_back(&statement.offset);
  }
  if (product()) roots.insert(roots.end(), {product()->left.value, product()->right.value});
  if (const Attention* own = attention()) {
    roots.insert(roots.end(), {own->score, own->value});
    for (const Attention::Dots& dots : own->dots) roots.insert(roots.end(), {dots.query, dots.key});
  }
  live = body.reach(std::move(roots), offsets);
}

bool Stage::has(Statement::Kind kind) const {
  return std::ranges::find(statements, kind, &Statement::kind) != statements.end();
}

Extent Stage::iterations() const {
  if (sort()) return sort()->outer * sort()->length * sort()->inner;
  Extent count = 1;
  // A task's outer variables may or may not be among the loops.
  VarSet counted = blocking;
  for (const std::vector<AtomId>* vars : {&loops, &outer}) {
    for (const AtomId var : *vars) {
      if ((body.space[var].vars & counted) == 0) count *= extent(var);
      counted |= body.space[var].vars;
    }
  }
  if (attention()) return count * extent(attention()->m) * extent(attention()->n);
  return product() ? count * extent(product()->m) * extent(product()->n) : count;
}

std::vector<BufferId> Stage::reads() const {
  if (sort()) return {sort()->keys};
  std::vector<BufferId> list;
  if (overwrites != none) list.push_back(overwrites);
  for (const ExprId id : live.exprs) {
    if (body[id].kind == Expr::Kind::Load || body[id].kind == Expr::Kind::Lookup)
      list.push_back(body[id].buffer);
  }
  for (const Statement& statement : statements) {
    if (statement.kind == Statement::Kind::Update) list.push_back(statement.buffer);
  }
  return list;
}

std::vector<BufferId> Stage::writes() const {
  if (sort()) return {sort()->values, sort()->positions};
  std::vector<BufferId> list;
  list.reserve(statements.size());
  for (const Statement& statement : statements) list.push_back(statement.buffer);
  return list;
}

ExprId Stage::product_result() const {
  for (const ExprId id : live.exprs) {
    if (body[id].kind == Expr::Kind::Product) return id;
  }
  return none;
}

}  // namespace fusewright::lowering
