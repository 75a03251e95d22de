// The C functions on extents: numbers are answered here, and formulas by their symbols.
#include <utility>

#include "extents/symbols.hpp"

namespace fusewright::core {
namespace {

// Formulas of two compilations have nothing to do with each other, so both become numbers.
Symbols* common_symbols(fw_extent& a, fw_extent& b) {
  Symbols* first = symbols_of(Extent(a));
  Symbols* second = symbols_of(Extent(b));
  if (first == nullptr || second == nullptr || first == second)
    return first != nullptr ? first : second;
  a = {fw_extent_pin(a), nullptr};
  b = {fw_extent_pin(b), nullptr};
  return nullptr;
}

bool numbers_are(fw_relation relation, int64_t a, int64_t b) {
  if (relation == FW_LESS) return a < b;
  if (relation == FW_LESS_EQUAL) return a <= b;
  return (a == b) == (relation == FW_EQUAL);
}

int64_t evaluate_atom(const Atom& atom, const int64_t* symbols) {
  if (atom.op == 0) return symbols[atom.symbol];
  return apply_to_numbers(atom.op, fw_extent_evaluate(atom.left, symbols),
                          fw_extent_evaluate(atom.right, symbols));
}

}  // namespace
}  // namespace fusewright::core

using namespace fusewright;
using namespace fusewright::core;

fw_extent fw_extent_apply(fw_extent_op op, fw_extent a, fw_extent b) {
  Symbols* symbols = common_symbols(a, b);
  if (symbols == nullptr) return {apply_to_numbers(op, a.hint, b.hint), nullptr};
  return symbols->apply(op, Extent(a), Extent(b)).c();
}

bool fw_extent_divide(fw_extent a, fw_extent b, fw_extent* quotient) {
  if (b.hint == 0 || apply_to_numbers(FW_EXTENT_FLOOR_MOD, a.hint, b.hint) != 0) return false;
  Symbols* symbols = common_symbols(a, b);
  const std::optional<Extent> found = symbols != nullptr
                                          ? symbols->divide_exactly(Extent(a), Extent(b))
                                          : apply_to_numbers(FW_EXTENT_FLOOR_DIV, a.hint, b.hint);
  if (found) *quotient = found->c();
  return found.has_value();
}

fw_extent fw_extent_simplify(fw_extent extent) {
  return extent.formula != nullptr ? extent.formula->symbols->normal(Extent(extent)).c() : extent;
}

bool fw_extent_provably(fw_relation relation, fw_extent a, fw_extent b) {
  Symbols* symbols = common_symbols(a, b);
  if (symbols == nullptr) return numbers_are(relation, a.hint, b.hint);
  return symbols->provably(relation, Extent(a), Extent(b));
}

void fw_extent_bounds(fw_extent extent, int64_t* least, int64_t* most) {
  Symbols* symbols = symbols_of(Extent(extent));
  const Interval range =
      symbols != nullptr ? symbols->bounds(Extent(extent)) : Interval{extent.hint, extent.hint};
  *least = range.least;
  *most = range.most;
}

int64_t fw_extent_factor(fw_extent extent) {
  extent = fw_extent_simplify(extent);
  if (extent.formula != nullptr) return content_of(*extent.formula->polynomial, true);
  return extent.hint == INT64_MIN ? INT64_MIN / -2 : std::abs(extent.hint);
}

bool fw_extent_split(fw_extent extent, fw_extent_op* op, fw_extent* left, fw_extent* right) {
  if (extent.formula == nullptr) return false;
  Polynomial first = *extent.formula->polynomial;
  if (const Atom* atom = lone_atom(first)) {
    *op = atom->op;
    *left = atom->left;
    *right = atom->right;
    return atom->op != 0;
  }
  Polynomial second;
  *op = first.size() > 1 ? FW_EXTENT_ADD : FW_EXTENT_MUL;
  if (first.size() > 1) {
    second.insert(first.extract(constant_term(first) != 0 ? first.begin() : --first.end()));
  } else if (first.begin()->second != 1) {
    second = polynomial_of(std::exchange(first.begin()->second, 1));
  } else {
    Monomial factors = first.begin()->first;
    second = polynomial_of(*factors.back());
    factors.pop_back();
    first = {{factors, 1}};
  }
  *left = extent.formula->symbols->extent_of(first).c();
  *right = extent.formula->symbols->extent_of(second).c();
  return true;
}

int64_t fw_extent_symbol(fw_extent extent) {
  const Atom* atom = extent.formula != nullptr ? lone_atom(*extent.formula->polynomial) : nullptr;
  return atom != nullptr && atom->op == 0 ? static_cast<int64_t>(atom->symbol) : -1;
}

int64_t fw_extent_evaluate(fw_extent extent, const int64_t* symbols) {
  if (extent.formula == nullptr) return extent.hint;
  int64_t sum = 0;
  for (const auto& [monomial, coefficient] : extent.formula->terms) {
    int64_t product = coefficient;
    for (const Atom* atom : monomial)
      product = saturating_mul(product, evaluate_atom(*atom, symbols));
    sum = saturating_add(sum, product);
  }
  return sum;
}

bool fw_extent_holds(fw_relation relation, fw_extent a, fw_extent b) {
  Symbols* symbols = common_symbols(a, b);
  if (symbols == nullptr) return numbers_are(relation, a.hint, b.hint);
  return symbols->holds(relation, Extent(a), Extent(b));
}

int64_t fw_extent_pin(fw_extent extent) {
  if (extent.formula != nullptr) extent.formula->symbols->pin(Extent(extent));
  return extent.hint;
}
