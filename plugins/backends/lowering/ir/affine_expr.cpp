#include "lowering/ir/affine_expr.hpp"

#include <algorithm>

namespace fusewright::lowering {
namespace {

// index = divisor * quotient + rest, with the lowest value of rest in [0, divisor).
struct Division {
  AffineExpr quotient;
  AffineExpr rest;
  bool exact;  // The rest stays below the divisor.
};

Division separate(const IndexSpace& space, const AffineExpr& index, Extent divisor) {
  Division parts{};
  parts.rest.offset = index.offset;
  for (const Term& term : index.terms) {
    if (const std::optional<Extent> scale = exact_quotient(term.scale, divisor)) {
      parts.quotient.terms.push_back({term.atom, *scale});
    } else {
      parts.rest.terms.push_back(term);
    }
  }
  const Range range = space.range(parts.rest);
  parts.quotient.offset = floor_div(range.low, divisor);
  parts.rest.offset -= parts.quotient.offset * divisor;
  parts.exact = surely_below(range.high - parts.quotient.offset * divisor, divisor);
  return parts;
}

}  // namespace

Extent AffineExpr::scale_of(AtomId atom) const {
  const auto found = std::ranges::find(terms, atom, &Term::atom);
  return found == terms.end() ? 0 : found->scale;
}

AtomId AffineExpr::sole_atom() const {
  return offset == 0 && terms.size() == 1 && terms[0].scale == 1 ? terms[0].atom : none;
}

AffineExpr operator+(const AffineExpr& a, const AffineExpr& b) {
  AffineExpr sum{a.offset + b.offset, a.terms};
  for (const Term& term : b.terms) {
    const auto place = std::ranges::lower_bound(sum.terms, term.atom, {}, &Term::atom);
    if (place == sum.terms.end() || place->atom != term.atom) {
      sum.terms.insert(place, term);
      continue;
    }
    place->scale += term.scale;
    if (place->scale == 0) sum.terms.erase(place);
  }
  return sum;
}

AffineExpr operator+(AffineExpr a, Extent b) {
  a.offset += b;
  return a;
}

AffineExpr operator*(AffineExpr a, Extent factor) {
  if (factor == 0) return {};
  a.offset *= factor;
  for (Term& term : a.terms) term.scale *= factor;
  return a;
}

AtomId IndexSpace::add_var(Extent extent) {
  if (var_count_ == 64) decline("it needs more than 64 nested loops");
  atoms_.push_back({.extent = extent, .vars = VarSet{1} << var_count_++});
  return size() - 1;
}

AtomId IndexSpace::add_computed(ExprId expr, Extent extent, VarSet vars) {
  const auto found = std::ranges::find(atoms_, expr, &Atom::expr);
  if (found != atoms_.end()) return static_cast<AtomId>(found - atoms_.begin());
  atoms_.push_back({.kind = Atom::Kind::Computed, .extent = extent, .vars = vars, .expr = expr});
  return size() - 1;
}

Range IndexSpace::range(const AffineExpr& index) const {
  Range range{index.offset, index.offset};
  for (const Term& term : index.terms) {
    // The sign of a symbolic scale is nearly always provable, and then this guards nothing.
    const bool falls = has_formula(term.scale) ? holds(term.scale < 0) : term.scale.hint() < 0;
    (falls ? range.low : range.high) += term.scale * (atoms_[term.atom].extent - 1);
  }
  return range;
}

VarSet IndexSpace::vars(const AffineExpr& index) const {
  VarSet vars = 0;
  for (const Term& term : index.terms) vars |= atoms_[term.atom].vars;
  return vars;
}

bool IndexSpace::separates(const AffineExpr& index, AtomId var) const {
  return std::ranges::all_of(index.terms, [&](const Term& term) {
    const VarSet vars = atoms_[term.atom].vars;
    return (vars & atoms_[var].vars) == 0 || vars == atoms_[var].vars;
  });
}

bool IndexSpace::is_fixed(const AffineExpr& index) const {
  return index.offset.number() && std::ranges::all_of(index.terms, [&](const Term& term) {
           const Atom& atom = atoms_[term.atom];
           return term.scale.number() && atom.extent.number() && atom.divisor.number() &&
                  is_fixed(atom.of);
         });
}

int64_t IndexSpace::evaluate(const AffineExpr& index, std::span<const int64_t> values) const {
  int64_t sum = index.offset.pin();
  for (const Term& term : index.terms) {
    const Atom& atom = atoms_[term.atom];
    int64_t value = values[term.atom];
    if (atom.kind == Atom::Kind::DivMod) value = evaluate(atom.of, values) / atom.divisor.pin();
    sum += term.scale.pin() * (atom.wraps ? value % atom.extent.pin() : value);
  }
  return sum;
}

std::optional<Extent> IndexSpace::lane_stride(const AffineExpr& index, AtomId var,
                                              int64_t lanes) const {
  if (var == none) return 0;
  Extent stride = 0;
  for (const Term& term : index.terms) {
    const Atom& atom = atoms_[term.atom];
    if ((atom.vars & atoms_[var].vars) == 0) continue;
    const bool is_own_digit = atom.kind == Atom::Kind::DivMod && atom.of.sole_atom() == var;
    if (is_own_digit && fixed_remainder(atom.divisor, lanes) == 0) continue;
    const bool is_low_digit =
        is_own_digit && atom.divisor == 1 && fixed_remainder(atom.extent, lanes) == 0;
    if (term.atom != var && !is_low_digit) return std::nullopt;
    stride += term.scale;
  }
  return stride;
}

// Tries the factor that each term's scale shares with the bound. For 12*i + j with j < 4 and a
// bound of 8, that is 4: the index is 4 * (3*i) + j.
Extent IndexSpace::clean_factor(const AffineExpr& index, Extent bound, AffineExpr& quotient) const {
  Extent best = 1;
  for (const Term& term : index.terms) {
    const Extent factor = common_factor(term.scale, bound);
    if (factor.hint() <= best.hint()) continue;
    Division parts = separate(*this, index, factor);
    if (!parts.exact) continue;
    best = factor;
    quotient = std::move(parts.quotient);
  }
  return best;
}

// In order of preference: the terms that the divisor divides, if the rest stays below it; a smaller
// division, after a clean factor is taken out; one DivMod in place of two; and a new DivMod.
AffineExpr IndexSpace::divide(const AffineExpr& index, Extent divisor) {
  if (divisor == 1) return index;
  const auto [quotient, rest, exact] = separate(*this, index, divisor);
  if (exact) return quotient;
  AffineExpr reduced;
  if (const Extent factor = clean_factor(rest, divisor, reduced); factor != 1) {
    return quotient + divide(reduced, *exact_quotient(divisor, factor));
  }
  if (const AtomId sole = rest.sole_atom(); sole != none) {
    const Atom inner = atoms_[sole];
    if (inner.kind == Atom::Kind::DivMod && (!inner.wraps || divides(divisor, inner.extent))) {
      const Extent modulus = inner.wraps ? *exact_quotient(inner.extent, divisor) : 0;
      return quotient + digit(inner.of, inner.divisor * divisor, modulus);
    }
  }
  return quotient + digit(rest, divisor, 0);
}

// The same cases as in divide.
AffineExpr IndexSpace::modulo(const AffineExpr& index, Extent modulus) {
  const Division parts = separate(*this, index, modulus);
  const AffineExpr& rest = parts.rest;
  if (parts.exact) return rest;
  AffineExpr reduced;
  if (const Extent factor = clean_factor(rest, modulus, reduced); factor != 1) {
    return modulo(reduced, *exact_quotient(modulus, factor)) * factor + (rest - reduced * factor);
  }
  if (const AtomId sole = rest.sole_atom(); sole != none) {
    const Atom inner = atoms_[sole];
    if (inner.kind == Atom::Kind::DivMod && (!inner.wraps || divides(modulus, inner.extent))) {
      return digit(inner.of, inner.divisor, modulus);
    }
  }
  return digit(rest, 1, modulus);
}

// A modulus of 0 means none.
AffineExpr IndexSpace::digit(const AffineExpr& of, Extent divisor, Extent modulus) {
  const Extent end = range(of).high + 1;
  const std::optional<Extent> whole = exact_quotient(end, divisor);
  const Extent natural = whole ? *whole : ceil_div(end, divisor);
  const bool wraps = modulus != 0 && !surely_at_most(natural, modulus);
  const Extent extent = wraps ? modulus : natural;
  if (extent == 1) return {};
  if (divisor == 1 && !wraps) return of;
  const auto found = std::ranges::find_if(atoms_, [&](const Atom& atom) {
    return atom.kind == Atom::Kind::DivMod && atom.divisor == divisor && atom.extent == extent &&
           atom.wraps == wraps && atom.of == of;
  });
  if (found != atoms_.end()) return AffineExpr::of(static_cast<AtomId>(found - atoms_.begin()));
  atoms_.push_back({Atom::Kind::DivMod, extent, vars(of), of, divisor, wraps});
  return AffineExpr::of(size() - 1);
}

// Puts one pair of neighbouring digits of the same number back together: 4*(x / 4) + x % 4 is x.
bool IndexSpace::join_digits(AffineExpr& index) {
  for (const Term low_term : index.terms) {
    if (!atoms_[low_term.atom].wraps) continue;
    for (const Term high_term : index.terms) {
      const Atom& low = atoms_[low_term.atom];
      const Atom& high = atoms_[high_term.atom];
      if (high.kind != Atom::Kind::DivMod || high.divisor != low.divisor * low.extent ||
          high_term.scale != low_term.scale * low.extent || high.of != low.of) {
        continue;
      }
      const AffineExpr whole =
          digit(AffineExpr(low.of), low.divisor, high.wraps ? low.extent * high.extent : 0);
      index =
          index - AffineExpr{0, {low_term}} - AffineExpr{0, {high_term}} + whole * low_term.scale;
      return true;
    }
  }
  return false;
}

AffineExpr IndexSpace::count(std::span<const AtomId> vars) const {
  AffineExpr number;
  for (const AtomId var : vars) number = number * atoms_[var].extent + AffineExpr::of(var);
  return number;
}

Extent IndexSpace::iterations(std::span<const AtomId> vars) const {
  Extent product = 1;
  for (const AtomId var : vars) product *= atoms_[var].extent;
  return product;
}

AffineExpr IndexSpace::flatten(std::span<const AffineExpr> at, std::span<const Extent> shape) {
  AffineExpr flat;
  for (size_t axis = 0; axis < at.size(); ++axis) flat = flat * shape[axis] + at[axis];
  while (join_digits(flat)) {
  }
  return flat;
}

Coordinates IndexSpace::unflatten(const AffineExpr& flat, std::span<const Extent> shape) {
  Coordinates at(shape.size());
  bool leading = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    at[axis] = divide(flat, product_of(shape.subspan(axis + 1)));
    if (!leading) at[axis] = modulo(at[axis], shape[axis]);
    leading = false;
  }
  return at;
}

// Runs of axes with the same product map on their own, so untouched axes keep their index.
Coordinates IndexSpace::reshape(const Coordinates& at, std::span<const Extent> from,
                                std::span<const Extent> to) {
  Coordinates result(to.size());
  size_t source = 0;
  size_t target = 0;
  while (true) {
    while (source < from.size() && from[source] == 1) ++source;
    while (target < to.size() && to[target] == 1) ++target;
    if (source == from.size() || target == to.size()) return result;
    const size_t first_source = source;
    const size_t first_target = target;
    Extent taken = from[source++];
    Extent given = to[target++];
    // The two products are equal in the end, even where that cannot be proved.
    while (taken != given && (source < from.size() || target < to.size())) {
      if (target == to.size() || (source < from.size() && taken.hint() <= given.hint())) {
        taken *= from[source++];
      } else {
        given *= to[target++];
      }
    }
    const AffineExpr flat = flatten(std::span(at).subspan(first_source, source - first_source),
                                    from.subspan(first_source, source - first_source));
    std::ranges::move(unflatten(flat, to.subspan(first_target, target - first_target)),
                      result.begin() + first_target);
  }
}

}  // namespace fusewright::lowering
