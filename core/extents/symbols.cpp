// Arithmetic on extents, which keeps them in normal form.
#include "extents/symbols.hpp"

#include <algorithm>
#include <fusewright/types.hpp>
#include <numeric>

namespace fusewright::core {
namespace {

// In operations. It also limits how deeply formulas nest, and so the recursion over them.
constexpr int64_t kLargestFormula = 1024;

int64_t size_of(fw_extent extent) { return extent.formula != nullptr ? extent.formula->size : 0; }

std::array<int64_t, 5> operation_key(fw_extent_op op, fw_extent a, fw_extent b) {
  const auto id = [](fw_extent extent) {
    return extent.formula != nullptr ? static_cast<int64_t>(extent.formula->id) : -1;
  };
  return {op, id(a), a.hint, id(b), b.hint};
}

// A model's names are any text, but these go into formulas and generated code.
std::string plain_name(std::string name) {
  constexpr std::array<std::string_view, 5> kReserved{"", "min", "max", "inf", "nan"};
  const auto is_letter = [](char c) { return (c | ' ') >= 'a' && (c | ' ') <= 'z'; };
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  std::ranges::replace_if(name, [&](char c) { return !is_letter(c) && !is_digit(c); }, '_');
  return std::ranges::count(kReserved, name) > 0 || is_digit(name[0]) ? 'n' + name : name;
}

int64_t floor_of(int64_t a, int64_t b) { return apply_to_numbers(FW_EXTENT_FLOOR_DIV, a, b); }

// For a positive number as divisor, it leaves a rest whose own number lies below that.
Division divide_by(const Polynomial& a, const Polynomial& b) {
  Division division = divide_terms(a, b);
  if (!is_number(b)) return division;
  const Polynomial whole = polynomial_of(floor_of(constant_term(division.rest), constant_term(b)));
  return {add_scaled(division.quotient, whole, 1),
          add_scaled(division.rest, whole, -constant_term(b))};
}

}  // namespace

Extent Symbols::add_symbol(const std::string& name, int64_t hint) {
  if (hint < FW_LEAST_SYMBOL || hint > FW_GREATEST_SYMBOL) return hint;
  const std::lock_guard lock(mutex_);
  const std::string stem = plain_name(name);
  std::string unique = stem;
  for (size_t i = names_.size(); std::ranges::count(names_, unique) > 0; ++i)
    unique = text(stem, '_', i);
  symbol_atoms_.push_back(
      &atoms_.emplace_back(Atom{.id = atoms_.size(), .symbol = names_.size(), .hint = hint}));
  names_.push_back(unique);
  return symbol(names_.size() - 1);
}

size_t Symbols::count() const {
  const std::lock_guard lock(mutex_);
  return names_.size();
}

Extent Symbols::symbol(size_t index) {
  const std::lock_guard lock(mutex_);
  return extent_of(polynomial_of(*symbol_atoms_[index]));
}

std::string Symbols::name(size_t index) const {
  const std::lock_guard lock(mutex_);
  return names_[index];
}

Extent Symbols::extent_of(const Polynomial& p) {
  if (is_number(p)) return constant_term(p);
  const std::lock_guard lock(mutex_);
  auto found = formulas_.find(p);
  if (found == formulas_.end()) {
    fw_formula formula{.symbols = this, .id = formulas_.size(), .hint = hint_of(p)};
    formula.terms.assign(p.begin(), p.end());
    for (const auto& term : p) {
      for (const Atom* atom : term.first) formula.size += atom->size;
    }
    if (formula.size > kLargestFormula) throw FormulaTooLarge();
    found = formulas_.emplace(p, std::move(formula)).first;
    found->second.polynomial = &found->first;
  }
  return Extent(fw_extent{found->second.hint, &found->second});
}

Extent Symbols::normal(Extent extent) {
  const fw_formula* formula = extent.c().formula;
  if (formula == nullptr) return extent;
  const std::lock_guard lock(mutex_);
  if (formula->normal_stamp == stamp_) return Extent(formula->normal);
  Extent result = extent;
  try {
    const Polynomial p = rewritten(*formula->polynomial);
    const Interval range = known_range(p);
    result = range.least == range.most ? Extent(range.least) : extent_of(p);
  } catch (const FormulaTooLarge&) {
    result = extent;  // As written, it is right too.
  }
  formula->normal = result.c();
  formula->normal_stamp = stamp_;
  return result;
}

Polynomial Symbols::read(Extent extent) {
  const fw_extent now = normal(extent).c();
  return now.formula != nullptr ? *now.formula->polynomial : polynomial_of(now.hint);
}

Polynomial Symbols::rewritten(const Polynomial& p) {
  Polynomial sum;
  for (const auto& [monomial, coefficient] : p) {
    Polynomial product = polynomial_of(coefficient);
    for (const Atom* atom : monomial) product = multiplied(product, rewritten(*atom));
    sum = add_scaled(std::move(sum), product, 1);
  }
  return sum;
}

Polynomial Symbols::rewritten(const Atom& atom) {
  const auto replacement = known_->replacements.find(&atom);
  const bool is_replaced = replacement != known_->replacements.end();
  const bool stays = !is_replaced && (atom.op == 0 || known_->opaque.contains(&atom));
  // Two replacements may lead back to where they started.
  if (stays || std::ranges::count(rewriting_, &atom) > 0) return polynomial_of(atom);
  rewriting_.push_back(&atom);
  const std::unique_ptr<Symbols, void (*)(Symbols*)> leave(
      this, [](Symbols* self) { self->rewriting_.pop_back(); });
  if (is_replaced) return rewritten(replacement->second);
  return combine(atom.op, read(Extent(atom.left)), read(Extent(atom.right)));
}

Extent Symbols::apply(fw_extent_op op, Extent a, Extent b) {
  const std::lock_guard lock(mutex_);
  // ONNX says "to the end" by a number that no polynomial could hold.
  if (op == FW_EXTENT_MIN || op == FW_EXTENT_MAX) {
    if (provably(FW_LESS_EQUAL, a, b)) return normal(op == FW_EXTENT_MIN ? a : b);
    if (provably(FW_LESS_EQUAL, b, a)) return normal(op == FW_EXTENT_MIN ? b : a);
  }
  const bool divides = op == FW_EXTENT_FLOOR_DIV || op == FW_EXTENT_FLOOR_MOD;
  if (divides && !holds(FW_LESS, 0, b) && !holds(FW_LESS, b, 0)) return 0;
  if (std::exchange(answers_stamp_, stamp_) != stamp_) answers_.clear();
  const auto key = operation_key(op, a.c(), b.c());
  if (const auto known = answers_.find(key); known != answers_.end()) return known->second;
  try {
    return answers_[key] = extent_of(combine(op, read(a), read(b)));
  } catch (const FormulaTooLarge&) {
    pin(a);
    pin(b);
    return apply_to_numbers(op, a.hint(), b.hint());
  }
}

std::optional<Extent> Symbols::divide_exactly(Extent a, Extent b) {
  const std::lock_guard lock(mutex_);
  try {
    const Polynomial divisor = read(b);
    if (divisor.empty()) return std::nullopt;
    const Division division = divide_terms(read(a), divisor);
    if (division.rest.empty()) return extent_of(division.quotient);
    return std::nullopt;
  } catch (const FormulaTooLarge&) {
    return std::nullopt;
  }
}

Polynomial Symbols::combine(fw_extent_op op, const Polynomial& a, const Polynomial& b) {
  if (op == FW_EXTENT_ADD || op == FW_EXTENT_SUB)
    return add_scaled(a, b, op == FW_EXTENT_ADD ? 1 : -1);
  if (op == FW_EXTENT_MUL) return multiplied(a, b);
  if (is_number(a) && is_number(b))
    return polynomial_of(apply_to_numbers(op, constant_term(a), constant_term(b)));
  if (op == FW_EXTENT_MIN || op == FW_EXTENT_MAX) return extreme(op, a, b);
  // A guard has fixed the divisor's sign, and atoms have only positive ones.
  const int64_t sign = hint_of(b) < 0 ? -1 : 1;
  if (op == FW_EXTENT_FLOOR_DIV) return quotient(scaled(a, sign), scaled(b, sign));
  return scaled(remainder(scaled(a, sign), scaled(b, sign)), sign);
}

Polynomial Symbols::quotient(const Polynomial& a, const Polynomial& b) {
  const auto [whole, rest] = divide_by(a, b);
  if (!is_number(b)) {
    if (rest.empty() || (least_of(rest, 0) >= 0 && least_of(add_scaled(b, rest, -1), 0) > 0))
      return whole;
    return add_scaled(whole, atom_of(FW_EXTENT_FLOOR_DIV, rest, b), 1);
  }
  const int64_t divisor = constant_term(b);
  const Interval range = bounds(rest);
  if (range.least > INT64_MIN && range.most < INT64_MAX &&
      floor_of(range.least, divisor) == floor_of(range.most, divisor))
    return add_scaled(whole, polynomial_of(floor_of(range.least, divisor)), 1);

  const int64_t number = constant_term(rest);
  const Polynomial terms = add_scaled(rest, polynomial_of(number), -1);
  // (2 * n + 1) / 4 is n / 2.
  if (const int64_t common = std::gcd(content_of(rest, false), divisor); common > 1) {
    const Polynomial smaller = add_scaled(divide_terms(terms, polynomial_of(common)).quotient,
                                          polynomial_of(number / common), 1);
    return add_scaled(whole, quotient(smaller, polynomial_of(divisor / common)), 1);
  }
  // (n / 2 + 1) / 2 is (n + 2) / 4, so that a chain of strided layers does not nest.
  const Atom* inner = lone_atom(terms);
  if (inner != nullptr && inner->op == FW_EXTENT_FLOOR_DIV && inner->right.formula == nullptr &&
      !known_->opaque.contains(inner)) {
    const Polynomial first = polynomial_of(inner->right.hint);
    return add_scaled(
        whole, quotient(add_scaled(read(Extent(inner->left)), first, number), multiplied(first, b)),
        1);
  }
  return add_scaled(whole, atom_of(FW_EXTENT_FLOOR_DIV, rest, b), 1);
}

Polynomial Symbols::remainder(const Polynomial& a, const Polynomial& b) {
  Polynomial rest = divide_by(a, b).rest;
  if (least_of(rest, 0) >= 0 && least_of(add_scaled(b, rest, -1), 0) > 0) return rest;
  // (4 * n) % 8 is 4 * (n % 2).
  if (const int64_t common = std::gcd(content_of(rest, true), content_of(b, true)); common > 1) {
    const Polynomial by = polynomial_of(common);
    return scaled(remainder(divide_terms(rest, by).quotient, divide_terms(b, by).quotient), common);
  }
  return atom_of(FW_EXTENT_FLOOR_MOD, rest, b);
}

Polynomial Symbols::extreme(fw_extent_op op, const Polynomial& a, const Polynomial& b) {
  const Interval difference = bounds(add_scaled(a, b, -1));
  if (difference.most <= 0) return op == FW_EXTENT_MIN ? a : b;
  if (difference.least >= 0) return op == FW_EXTENT_MIN ? b : a;
  return PolynomialOrder()(a, b) ? atom_of(op, b, a) : atom_of(op, a, b);
}

const Atom& Symbols::atom_as_written(fw_extent_op op, Extent a, Extent b) {
  const std::lock_guard lock(mutex_);
  const fw_extent left = a.c();
  const fw_extent right = b.c();
  const Atom*& atom = atoms_by_operands_[operation_key(op, left, right)];
  if (atom == nullptr) {
    atom = &atoms_.emplace_back(Atom{.id = atoms_.size(),
                                     .op = op,
                                     .left = left,
                                     .right = right,
                                     .hint = apply_to_numbers(op, left.hint, right.hint),
                                     .size = 1 + size_of(left) + size_of(right)});
  }
  return *atom;
}

Polynomial Symbols::atom_of(fw_extent_op op, const Polynomial& a, const Polynomial& b) {
  const Extent left = extent_of(a);
  const Atom& atom = atom_as_written(op, left, extent_of(b));
  return known_->replacements.contains(&atom) ? rewritten(atom) : polynomial_of(atom);
}

Symbols* symbols_of(std::span<const Extent> extents) {
  for (const Extent extent : extents) {
    if (Symbols* symbols = symbols_of(extent)) return symbols;
  }
  return nullptr;
}

}  // namespace fusewright::core
