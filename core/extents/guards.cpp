// Recording guards, and learning from them.
#include <algorithm>
#include <utility>

#include "extents/symbols.hpp"

namespace fusewright::core {
namespace {

// Whether `wanted` is among the atom's operands, at any depth.
bool is_inside(const Atom& wanted, const Atom& atom) {
  for (const fw_extent operand : {atom.left, atom.right}) {
    if (operand.formula == nullptr) continue;
    for (const auto& term : operand.formula->terms) {
      for (const Atom* each : term.first) {
        if (each == &wanted || is_inside(wanted, *each)) return true;
      }
    }
  }
  return false;
}

std::vector<const Atom*> atoms_in(const Polynomial& p) {
  std::vector<const Atom*> atoms;
  for (const auto& term : p) atoms.insert(atoms.end(), term.first.begin(), term.first.end());
  return atoms;
}

// The atom to solve `zero == 0` for. The best is alone on its side, since `total = past + n` has
// no minus in it; and then the newest, so that names stay those of the first inputs.
const Atom* unknown_of(const Polynomial& zero) {
  const std::vector<const Atom*> atoms = atoms_in(zero);
  const Atom* best = nullptr;
  bool best_is_alone = false;
  for (const auto& [monomial, coefficient] : zero) {
    if (monomial.size() != 1 || std::abs(coefficient) != 1) continue;
    if (std::ranges::count(atoms, monomial[0]) > 1) continue;
    const bool is_positive = coefficient > 0;
    const bool is_alone = std::ranges::count_if(zero, [&](const auto& term) {
                            return !term.first.empty() && (term.second > 0) == is_positive;
                          }) == 1;
    if (is_alone || !best_is_alone) best = monomial[0];
    best_is_alone |= is_alone;
  }
  return best;
}

}  // namespace

bool Guard::holds_for(const int64_t* symbols) const {
  const int64_t value = fw_extent_evaluate(difference, symbols);
  if (relation == FW_LESS_EQUAL) return value <= 0;
  return (value == 0) == (relation == FW_EQUAL);
}

Symbols::Knowledge& Symbols::learn() {
  if (known_.use_count() > 1) known_ = std::make_shared<Knowledge>(*known_);
  ++stamp_;
  return *known_;
}

bool Symbols::holds(fw_relation relation, Extent a, Extent b) {
  const std::lock_guard lock(mutex_);
  const bool is_order = relation == FW_LESS || relation == FW_LESS_EQUAL;
  const bool answer = fw_extent_provably(relation, Extent(a.hint()).c(), Extent(b.hint()).c());
  if (!answer && is_order) {
    std::swap(a, b);
    relation = relation == FW_LESS ? FW_LESS_EQUAL : FW_LESS;
  } else if (!answer) {
    relation = relation == FW_EQUAL ? FW_NOT_EQUAL : FW_EQUAL;
  }
  if (frozen_ || provably(relation, a, b)) return answer;
  try {
    const Polynomial difference = add_scaled(read(a), read(b), -1);
    const Polynomial margin = polynomial_of(relation == FW_LESS ? 1 : 0);
    record(is_order ? FW_LESS_EQUAL : relation, add_scaled(difference, margin, 1));
  } catch (const FormulaTooLarge&) {
    pin(a);
    pin(b);
  }
  return answer;
}

void Symbols::record(fw_relation relation, const Polynomial& difference) {
  const size_t terms = difference.size() - (constant_term(difference) != 0 ? 1 : 0);
  // An equation such as n * m == 12 would leave only a handful of values.
  if (relation == FW_EQUAL && terms == 1) return pin_atoms(difference);

  const Interval before = bounds(difference);
  // An end of its range is excluded by narrowing that, which later proofs can use.
  if (relation == FW_NOT_EQUAL && (before.least == 0 || before.most == 0)) {
    const Polynomial below = scaled(difference, before.most == 0 ? 1 : -1);
    return record(FW_LESS_EQUAL, add_scaled(below, polynomial_of(1), 1));
  }
  if (relation == FW_LESS_EQUAL && before.least == 0) return record(FW_EQUAL, difference);
  const fw_extent written = extent_of(difference).c();
  learn().guards.push_back({relation, written, asker_, false});
  if (relation == FW_NOT_EQUAL) learn().nonzero.insert(difference);
  if (relation == FW_LESS_EQUAL) narrow(difference, {.most = 0});
  if (relation == FW_EQUAL) equate(difference);
}

void Symbols::equate(const Polynomial& zero) {
  narrow(zero, {0, 0});
  const Polynomial reduced = divide_terms(zero, polynomial_of(content_of(zero, true))).quotient;
  const Atom* unknown = unknown_of(reduced);
  if (unknown == nullptr) return;
  const int64_t sign = reduced.at({unknown});
  replace(*unknown, add_scaled(polynomial_of(*unknown), reduced, -sign));
}

void Symbols::replace(const Atom& atom, const Polynomial& by) {
  const Interval range = bounds(atom);
  for (const Atom* each : atoms_in(by)) {
    if (!is_inside(atom, *each)) continue;
    narrow(polynomial_of(*each), bounds(*each));
    learn().opaque.insert(each);
  }
  learn().replacements[&atom] = by;
  narrow(by, range);
  // What was known of a polynomial is now known of its new form too.
  const auto ranges = known_->ranges;
  const auto nonzero = known_->nonzero;
  const auto mentions = [&](const Polynomial& p) {
    return std::ranges::any_of(atoms_in(p),
                               [&](const Atom* each) { return each == &atom || each->op != 0; });
  };
  for (const auto& [p, known] : ranges) {
    if (!mentions(p)) continue;
    const Polynomial now = rewritten(p);
    learn().ranges.erase(p);
    narrow(now, known);
  }
  for (const Polynomial& p : nonzero) {
    if (!mentions(p)) continue;
    const Polynomial now = rewritten(p);
    learn().nonzero.insert(now);
  }
}

void Symbols::pin_atoms(const Polynomial& p) {
  for (const Atom* atom : atoms_in(p)) {
    if (is_number(read(extent_of(polynomial_of(*atom))))) continue;
    const Polynomial value = polynomial_of(atom->hint);
    const fw_extent written = extent_of(add_scaled(polynomial_of(*atom), value, -1)).c();
    learn().guards.push_back({FW_EQUAL, written, asker_, atom->op != FW_EXTENT_FLOOR_MOD});
    // Once h % 2 is known, h is 2 * (h / 2) plus that, so that splitting it in two divides evenly.
    if (atom->op == FW_EXTENT_FLOOR_MOD) {
      const Polynomial a = read(Extent(atom->left));
      const Polynomial b = read(Extent(atom->right));
      const Polynomial whole = add_scaled(value, multiplied(quotient(a, b), b), 1);
      const Polynomial zero = add_scaled(a, whole, -1);
      if (!is_number(zero)) equate(zero);
    }
    replace(*atom, value);
  }
}

void Symbols::pin(Extent extent) {
  const std::lock_guard lock(mutex_);
  const fw_extent now = normal(extent).c();
  if (frozen_ || now.formula == nullptr) return;
  try {
    pin_atoms(*now.formula->polynomial);
    if (normal(extent).c().formula == nullptr) return;
  } catch (const FormulaTooLarge&) {
    ++stamp_;
  }
  // Pinning one atom can rewrite another into new ones. With every symbol pinned, none is left.
  for (const Atom* atom : symbol_atoms_) {
    const Polynomial value = polynomial_of(atom->hint);
    const fw_extent written = extent_of(add_scaled(polynomial_of(*atom), value, -1)).c();
    learn().guards.push_back({FW_EQUAL, written, asker_, true});
  }
  for (const Atom& atom : atoms_) learn().replacements[&atom] = polynomial_of(atom.hint);
}

std::vector<Guard> Symbols::guards() const {
  const std::lock_guard lock(mutex_);
  return known_->guards;
}

void Symbols::freeze() {
  const std::lock_guard lock(mutex_);
  frozen_ = true;
}

void Symbols::restore(std::vector<Guard> guards) {
  const std::lock_guard lock(mutex_);
  learn().guards = std::move(guards);
  frozen_ = true;
}

Asking::Asking(Symbols* symbols, std::string asker) : symbols_(symbols) {
  if (symbols_ == nullptr) return;
  const std::lock_guard lock(symbols_->mutex_);
  earlier_ = std::exchange(symbols_->asker_, std::move(asker));
}

Asking::~Asking() {
  if (symbols_ == nullptr) return;
  const std::lock_guard lock(symbols_->mutex_);
  symbols_->asker_ = std::move(earlier_);
}

Trial::Trial(Symbols* symbols) : symbols_(symbols) {
  if (symbols_ == nullptr) return;
  const std::lock_guard lock(symbols_->mutex_);
  earlier_ = symbols_->known_;
}

Trial::~Trial() {
  if (symbols_ == nullptr) return;
  const std::lock_guard lock(symbols_->mutex_);
  if (symbols_->known_ != earlier_) ++symbols_->stamp_;
  symbols_->known_ = std::move(earlier_);
}

}  // namespace fusewright::core
