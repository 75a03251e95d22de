// Symbolic extents in C++. c/extents.h has the contracts, and docs/extents.md explains them.
//
//   provably(n > 1)         for an optional rewrite; records nothing
//   holds(n <= limit)       for legality, or a regime; records the answer as a guard
//   n.hint()                for a price or a tile; records nothing, so never for correctness
//   n.pin()                 for code that needs a number; the program then serves only that one
#pragma once

#include <fusewright/c/extents.h>

#include <optional>
#include <span>
#include <vector>

namespace fusewright {

class Extent {
public:
  constexpr Extent(int64_t number = 0) : extent_{number, nullptr} {}
  explicit constexpr Extent(fw_extent extent) : extent_(extent) {}

  int64_t hint() const { return extent_.hint; }
  int64_t pin() const { return plain() ? hint() : fw_extent_pin(extent_); }
  // Its value, if that is the same in every run.
  std::optional<int64_t> number() const {
    if (plain() || fw_extent_simplify(extent_).formula == nullptr) return hint();
    return std::nullopt;
  }
  int64_t least() const { return bounds().first; }
  int64_t most() const { return bounds().second; }
  // The greatest number that provably divides it.
  int64_t factor() const { return fw_extent_factor(extent_); }
  // Only if the division provably leaves nothing over.
  std::optional<Extent> divided_by(Extent divisor) const {
    fw_extent quotient{};
    if (!fw_extent_divide(extent_, divisor.extent_, &quotient)) return std::nullopt;
    return Extent(quotient);
  }
  // Its value in a run.
  int64_t at(std::span<const int64_t> symbols) const {
    return plain() ? hint() : fw_extent_evaluate(extent_, symbols.data());
  }

  // Whether they are provably equal. So `a != b` does not say that they differ in every run.
  friend bool operator==(Extent a, Extent b) {
    return a.hint() == b.hint() && (a.extent_.formula == b.extent_.formula ||
                                    fw_extent_provably(FW_EQUAL, a.extent_, b.extent_));
  }
  friend Extent operator+(Extent a, Extent b) {
    int64_t sum = 0;
    if (a.plain() && b.plain() && !__builtin_add_overflow(a.hint(), b.hint(), &sum)) return sum;
    return a.apply(FW_EXTENT_ADD, b);
  }
  friend Extent operator-(Extent a, Extent b) {
    int64_t rest = 0;
    if (a.plain() && b.plain() && !__builtin_sub_overflow(a.hint(), b.hint(), &rest)) return rest;
    return a.apply(FW_EXTENT_SUB, b);
  }
  friend Extent operator*(Extent a, Extent b) {
    int64_t all = 0;
    if (a.plain() && b.plain() && !__builtin_mul_overflow(a.hint(), b.hint(), &all)) return all;
    return a.apply(FW_EXTENT_MUL, b);
  }
  Extent operator-() const { return 0 - *this; }
  Extent& operator+=(Extent other) { return *this = *this + other; }
  Extent& operator-=(Extent other) { return *this = *this - other; }
  Extent& operator*=(Extent other) { return *this = *this * other; }

  Extent apply(fw_extent_op op, Extent other) const {
    return Extent(fw_extent_apply(op, extent_, other.extent_));
  }
  fw_extent c() const { return extent_; }

private:
  bool plain() const { return extent_.formula == nullptr; }
  std::pair<int64_t, int64_t> bounds() const {
    std::pair both(hint(), hint());
    if (!plain()) fw_extent_bounds(extent_, &both.first, &both.second);
    return both;
  }

  fw_extent extent_;
};

using Extents = std::vector<Extent>;

// There is no `/` or `%`, since those would round a negative number the other way.
inline Extent floor_div(Extent a, Extent b) { return a.apply(FW_EXTENT_FLOOR_DIV, b); }
inline Extent floor_mod(Extent a, Extent b) { return a.apply(FW_EXTENT_FLOOR_MOD, b); }
// For a positive divisor.
inline Extent ceil_div(Extent a, Extent b) { return floor_div(a - 1, b) + 1; }
inline Extent min(Extent a, Extent b) { return a.apply(FW_EXTENT_MIN, b); }
inline Extent max(Extent a, Extent b) { return a.apply(FW_EXTENT_MAX, b); }

// A comparison that has not been asked yet. It is no bool: give it to `provably` or `holds`.
struct ExtentCondition {
  fw_relation relation;
  Extent left;
  Extent right;
};

inline ExtentCondition equal(Extent a, Extent b) { return {FW_EQUAL, a, b}; }
inline ExtentCondition unequal(Extent a, Extent b) { return {FW_NOT_EQUAL, a, b}; }
inline ExtentCondition operator<(Extent a, Extent b) { return {FW_LESS, a, b}; }
inline ExtentCondition operator<=(Extent a, Extent b) { return {FW_LESS_EQUAL, a, b}; }
inline ExtentCondition operator>(Extent a, Extent b) { return b < a; }
inline ExtentCondition operator>=(Extent a, Extent b) { return b <= a; }

// False means unknown.
inline bool provably(const ExtentCondition& condition) {
  return fw_extent_provably(condition.relation, condition.left.c(), condition.right.c());
}
// Answers by the hints, and guards the answer. Extents that it finds equal are one from then on.
inline bool holds(const ExtentCondition& condition) {
  return fw_extent_holds(condition.relation, condition.left.c(), condition.right.c());
}
// Whether two shapes are equal now. It guards only what the answer rests on.
inline bool holds_equal(std::span<const Extent> a, std::span<const Extent> b) {
  if (a.size() != b.size()) return false;
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i].hint() != b[i].hint()) return holds(equal(a[i], b[i]));
  }
  for (size_t i = 0; i < a.size(); ++i) holds(equal(a[i], b[i]));
  return true;
}

inline Extents to_extents(std::span<const int64_t> numbers) {
  return {numbers.begin(), numbers.end()};
}
inline std::vector<int64_t> hints_of(std::span<const Extent> extents) {
  std::vector<int64_t> hints(extents.size());
  for (size_t i = 0; i < hints.size(); ++i) hints[i] = extents[i].hint();
  return hints;
}
inline std::vector<int64_t> pin_all(std::span<const Extent> extents) {
  for (const Extent extent : extents) extent.pin();
  return hints_of(extents);
}
inline bool all_numbers(std::span<const Extent> extents) {
  for (const Extent extent : extents) {
    if (!extent.number()) return false;
  }
  return true;
}
inline Extent product_of(std::span<const Extent> extents) {
  Extent product = 1;
  for (const Extent extent : extents) product *= extent;
  return product;
}

namespace detail {

// An Extent is nothing but its C struct, so a list crosses the boundary as it is.
static_assert(sizeof(Extent) == sizeof(fw_extent));
inline fw_extent* c_extents(std::span<const Extent> extents) {
  return reinterpret_cast<fw_extent*>(const_cast<Extent*>(extents.data()));
}

}  // namespace detail
}  // namespace fusewright
