#include "lowering/transform/coalesce.hpp"

#include <algorithm>

namespace fusewright::lowering {
namespace {

std::vector<AffineExpr*> live_indices(Stage& stage) {
  std::vector<AffineExpr*> indices;
  indices.reserve(stage.live.exprs.size() + stage.live.atoms.size() + stage.statements.size());
  for (const ExprId expr : stage.live.exprs) indices.push_back(&stage.body[expr].index);
  for (const AtomId atom : stage.live.atoms) indices.push_back(&stage.body.space[atom].of);
  for (Statement& statement : stage.statements) indices.push_back(&statement.offset);
  return indices;
}

// Lets `inner` run over both loops, so that `outer` is always 0.
bool absorb(Stage& stage, const std::vector<AffineExpr*>& indices, AtomId outer, AtomId inner) {
  const bool counts_on = std::ranges::all_of(indices, [&](const AffineExpr* index) {
    return index->scale_of(outer) == index->scale_of(inner) * stage.extent(inner);
  });
  if (!counts_on) return false;
  for (AffineExpr* index : indices) {
    std::erase_if(index->terms, [outer](const Term& term) { return term.atom == outer; });
  }
  IndexSpace& space = stage.body.space;
  space[inner].extent *= std::exchange(space[outer].extent, 1);
  return true;
}

}  // namespace

void coalesce(Stage& stage) {
  const std::vector<AffineExpr*> indices = live_indices(stage);
  const auto join_neighbours = [&](std::vector<AtomId>& vars, const auto& may_join) {
    for (size_t i = vars.size(); i-- > 1;) {
      const AtomId outer = vars[i - 1];
      if (!may_join(outer, vars[i]) || !absorb(stage, indices, outer, vars[i])) continue;
      std::erase(stage.outer, outer);
      std::erase(vars, outer);
    }
  };
  if (stage.product()) {
    return join_neighbours(stage.product()->k, [](AtomId, AtomId) { return true; });
  }
  join_neighbours(stage.loops, [&](AtomId a, AtomId b) {
    const auto first = std::ranges::find(stage.outer, a);
    const auto second = std::ranges::find(stage.outer, b);
    if (second != stage.outer.end()) return first != stage.outer.end() && first + 1 == second;
    return first == stage.outer.end() && stage.is_serial(a) == stage.is_serial(b);
  });
}

}  // namespace fusewright::lowering
