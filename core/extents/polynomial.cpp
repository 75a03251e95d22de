#include "extents/polynomial.hpp"

#include <algorithm>
#include <numeric>

namespace fusewright::core {
namespace {

constexpr size_t kMostTerms = 256;
constexpr size_t kHighestDegree = 32;
// Leaves room to negate a coefficient, and to add two.
constexpr int64_t kLargestCoefficient = int64_t{1} << 61;

bool is_older(const Atom* a, const Atom* b) { return a->id < b->id; }

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw FormulaTooLarge();
  return product;
}

void add_term(Polynomial& p, const Monomial& monomial, int64_t coefficient) {
  const auto term = p.try_emplace(monomial, 0).first;
  int64_t& sum = term->second;
  if (__builtin_add_overflow(sum, coefficient, &sum) || sum > kLargestCoefficient ||
      sum < -kLargestCoefficient || p.size() > kMostTerms || monomial.size() > kHighestDegree)
    throw FormulaTooLarge();
  if (sum == 0) p.erase(term);
}

}  // namespace

bool MonomialOrder::operator()(const Monomial& a, const Monomial& b) const {
  if (a.size() != b.size()) return a.size() < b.size();
  return std::ranges::lexicographical_compare(a, b, is_older);
}

bool PolynomialOrder::operator()(const Polynomial& a, const Polynomial& b) const {
  return std::ranges::lexicographical_compare(a, b, [](const auto& x, const auto& y) {
    return x.first != y.first ? MonomialOrder()(x.first, y.first) : x.second < y.second;
  });
}

Polynomial polynomial_of(int64_t number) {
  Polynomial p;
  add_term(p, {}, number);
  return p;
}

Polynomial polynomial_of(const Atom& atom) { return {{Monomial{&atom}, 1}}; }

int64_t constant_term(const Polynomial& p) {
  return !p.empty() && p.begin()->first.empty() ? p.begin()->second : 0;
}

bool is_number(const Polynomial& p) { return p.empty() || p.rbegin()->first.empty(); }

const Atom* lone_atom(const Polynomial& p) {
  const bool is_lone = p.size() == 1 && p.begin()->second == 1 && p.begin()->first.size() == 1;
  return is_lone ? p.begin()->first[0] : nullptr;
}

int64_t hint_of(const Polynomial& p) {
  int64_t sum = 0;
  for (const auto& [monomial, coefficient] : p) {
    int64_t product = coefficient;
    for (const Atom* atom : monomial) product = checked_product(product, atom->hint);
    if (__builtin_add_overflow(sum, product, &sum)) throw FormulaTooLarge();
  }
  if (sum > kLargestCoefficient || sum < -kLargestCoefficient) throw FormulaTooLarge();
  return sum;
}

int64_t content_of(const Polynomial& p, bool with_number) {
  int64_t content = 0;
  for (const auto& [monomial, coefficient] : p) {
    if (with_number || !monomial.empty()) content = std::gcd(content, coefficient);
  }
  return content;
}

Polynomial add_scaled(Polynomial a, const Polynomial& b, int64_t scale) {
  for (const auto& [monomial, coefficient] : b)
    add_term(a, monomial, checked_product(coefficient, scale));
  return a;
}

Polynomial scaled(const Polynomial& p, int64_t scale) { return add_scaled({}, p, scale); }

Polynomial multiplied(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [left, left_coefficient] : a) {
    for (const auto& [right, right_coefficient] : b) {
      Monomial both;
      std::ranges::merge(left, right, std::back_inserter(both), is_older);
      add_term(product, both, checked_product(left_coefficient, right_coefficient));
    }
  }
  return product;
}

Division divide_terms(Polynomial dividend, const Polynomial& divisor) {
  Division division;
  const auto& [leading, leading_coefficient] = *divisor.rbegin();
  while (!dividend.empty()) {
    const auto [monomial, coefficient] = *dividend.rbegin();
    if (coefficient % leading_coefficient != 0 ||
        !std::ranges::includes(monomial, leading, is_older)) {
      add_term(division.rest, monomial, coefficient);
      dividend.erase(monomial);
      continue;
    }
    Monomial others;
    std::ranges::set_difference(monomial, leading, std::back_inserter(others), is_older);
    const Polynomial step{{others, coefficient / leading_coefficient}};
    dividend = add_scaled(std::move(dividend), multiplied(step, divisor), -1);
    division.quotient = add_scaled(std::move(division.quotient), step, 1);
  }
  return division;
}

int64_t apply_to_numbers(fw_extent_op op, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const auto rounds_down = [&] { return a % b != 0 && (a < 0) != (b < 0); };
  switch (op) {
    case FW_EXTENT_ADD: return static_cast<int64_t>(x + y);
    case FW_EXTENT_SUB: return static_cast<int64_t>(x - y);
    case FW_EXTENT_MUL: return static_cast<int64_t>(x * y);
    case FW_EXTENT_FLOOR_DIV:
      if (b == 0 || b == -1) return static_cast<int64_t>(x * y);
      return a / b - (rounds_down() ? 1 : 0);
    case FW_EXTENT_FLOOR_MOD: return b == 0 || b == -1 ? 0 : a % b + (rounds_down() ? b : 0);
    case FW_EXTENT_MIN: return std::min(a, b);
    default: return std::max(a, b);
  }
}

int64_t saturating_add(int64_t a, int64_t b) {
  if (a == INT64_MIN || a == INT64_MAX) return a;
  if (b == INT64_MIN || b == INT64_MAX) return b;
  int64_t sum = 0;
  if (!__builtin_add_overflow(a, b, &sum)) return sum;
  return a < 0 ? INT64_MIN : INT64_MAX;
}

int64_t saturating_mul(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  const bool is_endless = std::min(a, b) == INT64_MIN || std::max(a, b) == INT64_MAX;
  int64_t product = 0;
  if (!is_endless && !__builtin_mul_overflow(a, b, &product)) return product;
  return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

}  // namespace fusewright::core
