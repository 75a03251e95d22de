#include "lowering/build/domain.hpp"

namespace fusewright::lowering {
namespace {

// Below this, a mask on the lanes costs less than a short loop.
constexpr int64_t min_unmasked_run = 8;

// For each variable, the extent of the inner loop that it should be split into, or 0.
Extents wanted_splits(const Stage& stage) {
  const IndexSpace& space = stage.body.space;
  Extents splits(space.size());
  const auto propose = [&](AtomId var, Extent inner) {
    const Extent extent = space[var].extent;
    if (splits[var] == 0 && inner.hint() > 1 && inner.hint() < extent.hint() &&
        divides(inner, extent))
      splits[var] = inner;
  };
  for (const AtomId id : stage.live.atoms) {
    const Atom& digit = space[id];
    for (const Term& term : digit.of.terms) {
      const Extent scale = term.scale.hint() < 0 ? -term.scale : term.scale;
      const Extent upper = digit.wraps ? digit.divisor * digit.extent : 1;
      for (const Extent boundary : {digit.divisor, upper}) {
        if (const auto inner = exact_quotient(boundary, scale)) propose(term.atom, *inner);
      }
    }
  }
  for (const ExprId id : stage.live.exprs) {
    const Expr& expr = stage.body[id];
    if (expr.kind != Expr::Kind::Within || expr.index.terms.size() != 1) continue;
    const Term term = expr.index.terms[0];
    const Extent run =
        common_factor(common_factor(expr.index.offset, expr.bound), space[term.atom].extent);
    if (term.scale == 1 && typical(run) >= min_unmasked_run) propose(term.atom, run);
  }
  return splits;
}

}  // namespace

Domain::Domain(const Extents& shape) : factors_(shape.size()), vars_(shape.size()) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) factors_[axis] = {shape[axis]};
  }
}

void Domain::make_serial(Stage& stage, size_t axis) const {
  for (const AtomId var : vars_[axis]) stage.serial |= stage.body.space[var].vars;
}

Coordinates Domain::add_loops(Stage& stage) {
  Coordinates at(factors_.size());
  for (size_t axis = 0; axis < factors_.size(); ++axis) {
    vars_[axis].clear();
    for (const Extent extent : factors_[axis]) {
      vars_[axis].push_back(stage.body.space.add_var(extent));
      stage.loops.push_back(vars_[axis].back());
    }
    at[axis] = stage.body.space.count(vars_[axis]);
  }
  return at;
}

bool Domain::split_loops(const Stage& stage) {
  const Extents splits = wanted_splits(stage);
  bool changed = false;
  for (size_t axis = 0; axis < factors_.size(); ++axis) {
    factors_[axis].clear();
    for (const AtomId var : vars_[axis]) {
      const Extent inner = splits[var];
      factors_[axis].push_back(inner == 0 ? stage.extent(var)
                                          : *exact_quotient(stage.extent(var), inner));
      if (inner != 0) factors_[axis].push_back(inner);
      changed |= inner != 0;
    }
  }
  return changed;
}

}  // namespace fusewright::lowering
