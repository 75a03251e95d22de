#include "print/index_width.hpp"

#include <algorithm>

#include "schedule/access.hpp"

namespace fusewright::cuda {
namespace {

// Leaves room for the threads that count past the end of a loop.
constexpr int64_t max_32_bit_index = 1 << 29;

void add_magnitudes(const Stage& stage, Extents& all) {
  const auto add_index = [&](const AffineExpr& index) {
    const lowering::Range range = stage.body.space.range(index);
    all.insert(all.end(), {range.high + 1, -range.low});
  };
  all.push_back(stage.iterations());
  if (stage.product()) all.push_back(extent_of(stage, stage.product()->k));
  if (stage.attention()) all.push_back(stage.extent(stage.attention()->key));
  for (const ExprId id : stage.live.exprs) {
    add_index(stage.body[id].index);
    all.push_back(stage.body[id].bound);
  }
  for (const AtomId id : stage.live.atoms) {
    const lowering::Atom& atom = stage.body.space[id];
    add_index(atom.of);
    all.insert(all.end(), {atom.extent, atom.divisor});
  }
  for (const Statement& statement : stage.statements) add_index(statement.offset);
}

}  // namespace

bool has_small_indices(const Plan& plan, const Launch& launch) {
  Extents all;
  for (size_t i = launch.first_group; i < launch.end_group; ++i) {
    for (const Stage& stage : plan.groups[i].stages) {
      add_magnitudes(stage, all);
      for (const BufferId id : stage.writes()) all.push_back(plan.buffers[id].elements);
    }
  }
  // The guard of the largest often proves the rest.
  std::ranges::stable_sort(all, std::greater(), &Extent::hint);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all[0].hint() < max_32_bit_index &&
         std::ranges::all_of(all, [](Extent size) { return holds(size < max_32_bit_index); });
}

}  // namespace fusewright::cuda
