// Proofs about extents, all by way of a lower bound for a polynomial. A bound may be loose, which
// costs a guard or a rewrite, but it is never wrong.
#include <algorithm>

#include "extents/symbols.hpp"

namespace fusewright::core {
namespace {

// How many quotients, minima and maxima one proof opens. Each may double its work.
constexpr int kDeepestProof = 4;
// No formula leaves this range in a run, as no hint does.
constexpr int64_t kBeyondFormulas = int64_t{1} << 62;

int64_t negated(int64_t bound) { return saturating_mul(bound, -1); }

Interval intersection(Interval a, Interval b) {
  return {std::max(a.least, b.least), std::min(a.most, b.most)};
}

int64_t divided_down(int64_t bound, int64_t divisor) {
  const bool is_endless = bound == INT64_MIN || bound == INT64_MAX;
  return is_endless ? bound : apply_to_numbers(FW_EXTENT_FLOOR_DIV, bound, divisor);
}

int64_t divided_up(int64_t bound, int64_t divisor) {
  return negated(divided_down(negated(bound), divisor));
}

// p = scale * core + number, with the core in the form of a key of Knowledge::ranges.
struct Scaled {
  explicit Scaled(const Polynomial& p)
      : number(constant_term(p)), scale(content_of(p, false) * (p.rbegin()->second < 0 ? -1 : 1)) {
    for (const auto& [monomial, coefficient] : p) {
      if (!monomial.empty()) core.emplace(monomial, coefficient / scale);
    }
  }

  int64_t number;
  int64_t scale;
  Polynomial core;
};

}  // namespace

Interval Symbols::known_range(const Polynomial& p) const {
  if (is_number(p)) return {constant_term(p), constant_term(p)};
  if (known_->ranges.empty()) return {};
  const Scaled form(p);
  const auto found = known_->ranges.find(form.core);
  if (found == known_->ranges.end()) return {};
  const auto end = [&](int64_t bound) {
    return saturating_add(saturating_mul(bound, form.scale), form.number);
  };
  const auto [least, most] = found->second;
  return form.scale > 0 ? Interval{end(least), end(most)} : Interval{end(most), end(least)};
}

void Symbols::narrow(const Polynomial& p, Interval range) {
  if (is_number(p)) return;
  const Scaled form(p);
  range = {saturating_add(range.least, -form.number), saturating_add(range.most, -form.number)};
  if (form.scale < 0) range = {negated(range.most), negated(range.least)};
  const int64_t scale = std::abs(form.scale);
  Interval& known = learn().ranges[form.core];
  known = intersection(known, {divided_up(range.least, scale), divided_down(range.most, scale)});
}

Interval Symbols::bounds(const Atom& atom) {
  const Interval known = known_range(polynomial_of(atom));
  if (atom.op == 0) return intersection(known, {FW_LEAST_SYMBOL, FW_GREATEST_SYMBOL});
  if (known_->opaque.contains(&atom) || std::ranges::count(bounding_, &atom) > 0) return known;
  bounding_.push_back(&atom);
  const Interval a = bounds(Extent(atom.left));
  Interval b = bounds(Extent(atom.right));
  bounding_.pop_back();
  if (atom.op == FW_EXTENT_MIN)
    return intersection(known, {std::min(a.least, b.least), std::min(a.most, b.most)});
  if (atom.op == FW_EXTENT_MAX)
    return intersection(known, {std::max(a.least, b.least), std::max(a.most, b.most)});
  b.least = std::max<int64_t>(b.least, 1);
  if (atom.op == FW_EXTENT_FLOOR_MOD) return intersection(known, {0, saturating_add(b.most, -1)});
  return intersection(known, {divided_down(a.least, a.least < 0 ? b.least : b.most),
                              divided_down(a.most, a.most < 0 ? b.most : b.least)});
}

// Writes each atom as its least value plus something that is not negative. With n and m from 2 up,
// n * m - n becomes 2 + n' + 2 * m' + n' * m', which shows what bounding each term would not.
int64_t Symbols::least_by_shifting(const Polynomial& p) {
  std::map<const Atom*, Interval> ranges;
  Polynomial shifted;
  for (const auto& [monomial, coefficient] : p) {
    Polynomial product = polynomial_of(coefficient);
    for (const Atom* atom : monomial) {
      if (!ranges.contains(atom)) ranges[atom] = bounds(*atom);
      const Polynomial least = polynomial_of(ranges[atom].least);
      product = multiplied(product, add_scaled(least, polynomial_of(*atom), 1));
    }
    shifted = add_scaled(std::move(shifted), product, 1);
  }
  int64_t least = constant_term(shifted);
  for (const auto& [monomial, coefficient] : shifted) {
    if (monomial.empty() || coefficient > 0) continue;
    int64_t lowest = coefficient;
    for (const Atom* atom : monomial)
      lowest = saturating_mul(lowest, saturating_add(ranges[atom].most, -ranges[atom].least));
    least = saturating_add(least, lowest);
  }
  return least;
}

// Opens the newest atom that is a term by itself: n - 2 * (n / 2) is at least n - n.
int64_t Symbols::least_by_operands(const Polynomial& p, int depth) {
  const auto term = std::find_if(p.rbegin(), p.rend(), [&](const auto& each) {
    const Monomial& monomial = each.first;
    return monomial.size() == 1 && monomial[0]->op != 0 && !known_->opaque.contains(monomial[0]);
  });
  if (term == p.rend()) return INT64_MIN;
  const Atom& atom = *term->first[0];
  const int64_t scale = term->second;
  const Polynomial others = add_scaled(p, polynomial_of(atom), -scale);
  const Polynomial a = read(Extent(atom.left));
  const Polynomial b = read(Extent(atom.right));
  const auto least_with = [&](const Polynomial& value) {
    return least_of(add_scaled(others, value, scale), depth + 1);
  };
  if (atom.op == FW_EXTENT_MIN || atom.op == FW_EXTENT_MAX) {
    const bool takes_the_lesser = (atom.op == FW_EXTENT_MIN) == (scale > 0);
    return takes_the_lesser ? std::min(least_with(a), least_with(b))
                            : std::max(least_with(a), least_with(b));
  }
  if (atom.op == FW_EXTENT_FLOOR_MOD)
    return least_with(scale > 0 ? Polynomial() : add_scaled(b, polynomial_of(1), -1));
  if (!is_number(b)) return INT64_MIN;
  const int64_t divisor = constant_term(b);
  const Polynomial multiple = scale > 0 ? add_scaled(a, polynomial_of(divisor - 1), -1) : a;
  return divided_up(least_of(add_scaled(scaled(others, divisor), multiple, scale), depth + 1),
                    divisor);
}

int64_t Symbols::least_of(const Polynomial& p, int depth) {
  int64_t least = known_range(p).least;
  if (is_number(p)) return least;
  const auto improve = [&](const auto& proof) {
    try {
      least = std::max(least, proof());
    } catch (const FormulaTooLarge&) {
      return;  // That proof gives no bound.
    }
  };
  improve([&] { return least_by_shifting(p); });
  if (depth < kDeepestProof) improve([&] { return least_by_operands(p, depth); });
  return least;
}

Interval Symbols::bounds(const Polynomial& p) {
  return {least_of(p, 0), negated(least_of(scaled(p, -1), 0))};
}

Interval Symbols::bounds(Extent extent) {
  const std::lock_guard lock(mutex_);
  const fw_formula* formula = normal(extent).c().formula;
  if (formula == nullptr) return {extent.hint(), extent.hint()};
  if (formula->bounds_stamp != stamp_) {
    formula->bounds = bounds(*formula->polynomial);
    formula->bounds_stamp = stamp_;
  }
  return formula->bounds;
}

bool Symbols::provably(fw_relation relation, Extent a, Extent b) {
  const std::lock_guard lock(mutex_);
  const int64_t x = a.hint();
  const int64_t y = b.hint();
  const bool now = relation == FW_EQUAL       ? x == y
                   : relation == FW_NOT_EQUAL ? x != y
                   : relation == FW_LESS      ? x < y
                                              : x <= y;
  if (!now) return false;
  if (std::max(x, y) >= kBeyondFormulas || std::min(x, y) <= -kBeyondFormulas) return true;
  a = normal(a);
  b = normal(b);
  if (a.c().formula == b.c().formula) return true;
  try {
    const Polynomial difference = add_scaled(read(a), read(b), -1);
    const auto [least, most] = bounds(extent_of(difference));
    if (relation == FW_EQUAL) return least == 0 && most == 0;
    if (relation == FW_LESS) return most < 0;
    if (relation == FW_LESS_EQUAL) return most <= 0;
    const int64_t step = content_of(difference, false);
    return most < 0 || least > 0 || (step > 1 && constant_term(difference) % step != 0) ||
           known_->nonzero.contains(difference) || known_->nonzero.contains(scaled(difference, -1));
  } catch (const FormulaTooLarge&) {
    return false;
  }
}

}  // namespace fusewright::core
