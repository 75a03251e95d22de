#include "schedule/packing.hpp"

#include <algorithm>

#include "schedule/access.hpp"

namespace fusewright::cuda {
namespace {

// The value of the index at each step of `vars`, with all other variables at 0, less `origin`.
Ints offsets_along(const Stage& stage, const AffineExpr& index, const Vars& vars, int64_t origin) {
  Ints at(stage.body.space.size());
  Ints offsets(extent_of(stage, vars).hint());
  for (int64_t& offset : offsets) {
    offset = stage.body.space.evaluate(index, at) - origin;
    for (auto var = vars.rbegin(); var != vars.rend() && ++at[*var] == stage.extent(*var).hint();
         ++var)
      at[*var] = 0;
  }
  return offsets;
}

}  // namespace

ExprId weights_of(const Stage& stage, const std::vector<Buffer>& buffers) {
  const std::vector<ExprId> loads = loads_behind(stage, stage.product()->right.value);
  const auto size = [&](ExprId id) { return buffers[stage.body[id].buffer].elements.hint(); };
  return loads.empty() ? none : std::ranges::max(loads, {}, size);
}

std::optional<Packing> pack_weights(Stage& stage, std::vector<Buffer>& buffers,
                                    const Choices& choices) {
  const ExprId weights = weights_of(stage, buffers);
  if (weights == none) return std::nullopt;
  Expr& load = stage.body[weights];
  const lowering::IndexSpace& space = stage.body.space;
  if (buffers[load.buffer].kind != Buffer::Kind::Constant || load.guard != none ||
      !stage.body.is_plain(load.index) || !space.is_fixed(load.index)) {
    return std::nullopt;
  }
  std::array<Vars, 3> axes{stage.loops, {stage.product()->n}, stage.product()->k};
  Vars all;
  for (Vars& vars : axes) {
    std::erase_if(vars,
                  [&](AtomId var) { return (space.vars(load.index) & space[var].vars) == 0; });
    if (!std::ranges::all_of(vars, [&](AtomId var) { return space.separates(load.index, var); }))
      return std::nullopt;
    all.insert(all.end(), vars.begin(), vars.end());
  }
  // A depth that appears only in digits is one of several weights in each element.
  const Extent stride = axes[2].empty() ? 0 : load.index.scale_of(axes[2].back());
  const Extent elements = extent_of(stage, all);
  if (stride == 0 || stride == 1 || !elements.number() ||
      elements.hint() > 4 * buffers[load.buffer].elements.hint()) {
    return std::nullopt;
  }
  Packing packing{buffers[load.buffer].constant};
  if (!choices.is_for_price) {
    packing.batches = offsets_along(stage, load.index, axes[0], 0);
    packing.columns = offsets_along(stage, load.index, axes[1], packing.batches[0]);
    packing.depths = offsets_along(stage, load.index, axes[2], packing.batches[0]);
  }
  load.buffer = static_cast<BufferId>(buffers.size());
  load.index = space.count(all);
  buffers.push_back({.kind = Buffer::Kind::Prepared, .dtype = load.dtype, .elements = elements});
  stage.find_live();
  return packing;
}

}  // namespace fusewright::cuda
