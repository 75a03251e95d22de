#include "lowering/build/domain.hpp"

#include <numeric>

namespace fusewright::lowering {
namespace {

// Below this, a mask on the lanes costs less than a short loop.
constexpr int64_t min_unmasked_run = 8;

// For each variable, the extent of the inner loop that it should be split into, or 0.
Ints wanted_splits(const Stage& stage) {
  const IndexSpace& space = stage.body.space;
  Ints splits(space.size());
  const auto propose = [&](AtomId var, int64_t inner) {
    const int64_t extent = space[var].extent;
    if (splits[var] == 0 && inner > 1 && inner < extent && extent % inner == 0) splits[var] = inner;
  };
  for (const AtomId id : stage.live.atoms) {
    const Atom& digit = space[id];
    for (const Term& term : digit.of.terms) {
      const int64_t scale = std::abs(term.scale);
      const int64_t upper = digit.wraps ? digit.divisor * digit.extent : 1;
      for (const int64_t boundary : {digit.divisor, upper}) {
        if (boundary % scale == 0) propose(term.atom, boundary / scale);
      }
    }
  }
  for (const ExprId id : stage.live.exprs) {
    const Expr& expr = stage.body[id];
    if (expr.kind != Expr::Kind::Within || expr.index.terms.size() != 1) continue;
    const Term term = expr.index.terms[0];
    const int64_t run = std::gcd(std::gcd(expr.index.offset, expr.number), space[term.atom].extent);
    if (term.scale == 1 && run >= min_unmasked_run) propose(term.atom, run);
  }
  return splits;
}

}  // namespace

Domain::Domain(const Shape& shape) : factors_(shape.size()), vars_(shape.size()) {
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
    for (const int64_t extent : factors_[axis]) {
      vars_[axis].push_back(stage.body.space.add_var(extent));
      stage.loops.push_back(vars_[axis].back());
    }
    at[axis] = stage.body.space.count(vars_[axis]);
  }
  return at;
}

bool Domain::split_loops(const Stage& stage) {
  const Ints splits = wanted_splits(stage);
  bool changed = false;
  for (size_t axis = 0; axis < factors_.size(); ++axis) {
    factors_[axis].clear();
    for (const AtomId var : vars_[axis]) {
      const int64_t inner = splits[var];
      factors_[axis].push_back(stage.extent(var) / std::max<int64_t>(inner, 1));
      if (inner != 0) factors_[axis].push_back(inner);
      changed |= inner != 0;
    }
  }
  return changed;
}

}  // namespace fusewright::lowering
