#include "lowering/kernel.hpp"

#include <algorithm>

namespace fusewright::lowering {

void Stage::find_live() {
  std::vector<ExprId> roots;
  std::vector<const Index*> offsets;
  for (const Statement& statement : statements) {
    roots.insert(roots.end(), {statement.value, statement.identity});
    offsets.push_back(&statement.offset);
  }
  if (contraction) roots.insert(roots.end(), {contraction->left, contraction->right});
  live = body.reach(std::move(roots), offsets);
}

bool Stage::has(Statement::Kind kind) const {
  return std::ranges::find(statements, kind, &Statement::kind) != statements.end();
}

int64_t Stage::iterations() const {
  if (sorting) return sorting->outer * sorting->length * sorting->inner;
  int64_t count = 1;
  for (const AtomId var : loops) count *= extent(var);
  for (size_t i = 0; i + 1 < outer.size(); ++i) count *= extent(outer[i]);
  if (!contraction) return count;
  count /= extent(contraction->row_block) * extent(contraction->column_block);
  return count * extent(contraction->row) * extent(contraction->column);
}

std::vector<BufferId> Stage::reads() const {
  if (sorting) return {sorting->keys};
  std::vector<BufferId> list;
  for (const ExprId id : live.exprs) {
    if (body[id].kind == Expr::Kind::Load) list.push_back(body[id].buffer);
  }
  for (const Statement& statement : statements) {
    if (statement.kind == Statement::Kind::Update) list.push_back(statement.buffer);
  }
  return list;
}

std::vector<BufferId> Stage::writes() const {
  if (sorting) return {sorting->values, sorting->positions};
  std::vector<BufferId> list;
  list.reserve(statements.size());
  for (const Statement& statement : statements) list.push_back(statement.buffer);
  return list;
}

std::vector<BufferId> Stage::buffers() const {
  std::vector<BufferId> touched;
  each_access(*this, [&](BufferId buffer, const Index&) { touched.push_back(buffer); });
  if (contraction && contraction->left_copy != none) touched.push_back(contraction->left_copy);
  return touched;
}

}  // namespace fusewright::lowering
