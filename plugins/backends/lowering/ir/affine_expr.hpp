// Index arithmetic. An AffineExpr is an offset plus a sum of scaled atoms, and an atom is a loop
// variable, a quotient or remainder of another AffineExpr (a DivMod), or a value computed from
// data.
//
// Every atom lies in [0, extent). IndexSpace uses those ranges to divide without a DivMod wherever
// it can, so equal indices nearly always come out as equal AffineExprs, and compare with ==.
//
// With i < 5 and j < 4:   (4*i + j) / 4 = i     (4*i + j) % 4 = j     (4*i + j) / 2 = 2*i + (j / 2)
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace fusewright::lowering {

using AtomId = int;
using ExprId = int;
// One bit for each loop variable.
using VarSet = uint64_t;

constexpr int none = -1;

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

struct Term {
  AtomId atom;
  int64_t scale;
  auto operator<=>(const Term&) const = default;
};

struct AffineExpr {
  int64_t offset = 0;
  std::vector<Term> terms{};  // Sorted by atom, with no zero scale.

  static AffineExpr of(AtomId atom) { return {0, {{atom, 1}}}; }
  int64_t scale_of(AtomId atom) const;
  // The atom, if the index is nothing else.
  AtomId sole_atom() const;
  auto operator<=>(const AffineExpr&) const = default;
};

AffineExpr operator+(const AffineExpr& a, const AffineExpr& b);
AffineExpr operator+(AffineExpr a, int64_t b);
AffineExpr operator*(AffineExpr a, int64_t factor);
inline AffineExpr operator-(const AffineExpr& a, const AffineExpr& b) { return a + b * -1; }

// One index for each axis of a value.
using Coordinates = std::vector<AffineExpr>;

// An integer in [0, extent).
struct Atom {
  enum class Kind { Var, DivMod, Computed };
  Kind kind = Kind::Var;
  int64_t extent = 1;
  VarSet vars = 0;
  // A DivMod is `of / divisor`, modulo the extent if it wraps. `of` is never negative.
  AffineExpr of{};
  int64_t divisor = 1;
  bool wraps = false;
  // A Computed atom is the value of an expression.
  ExprId expr = none;
};

struct Range {
  int64_t low;
  int64_t high;  // Inclusive.
};

// The atoms of one loop nest.
class IndexSpace {
public:
  AtomId add_var(int64_t extent);
  AtomId add_computed(ExprId expr, int64_t extent, VarSet vars);

  const Atom& operator[](AtomId atom) const { return atoms_[atom]; }
  Atom& operator[](AtomId atom) { return atoms_[atom]; }
  int size() const { return static_cast<int>(atoms_.size()); }

  Range range(const AffineExpr& index) const;
  VarSet vars(const AffineExpr& index) const;
  // Whether the index is a sum of one part in `var` and one part in the other variables.
  bool separates(const AffineExpr& index, AtomId var) const;
  // `values` holds the value of each variable at its atom's position.
  int64_t evaluate(const AffineExpr& index, std::span<const int64_t> values) const;
  // How far the index moves from one lane to the next, if that is fixed, while `var` runs over
  // `lanes` values from a multiple of `lanes`.
  std::optional<int64_t> lane_stride(const AffineExpr& index, AtomId var, int64_t lanes) const;

  // Both round down.
  AffineExpr divide(const AffineExpr& index, int64_t divisor);
  AffineExpr modulo(const AffineExpr& index, int64_t modulus);
  // The largest factor g of `bound` with index = g * quotient + a remainder in [0, g), or 1.
  int64_t clean_factor(const AffineExpr& index, int64_t bound, AffineExpr& quotient) const;

  // The variables, outermost first, as the digits of one number.
  AffineExpr count(std::span<const AtomId> vars) const;
  // The product of their extents.
  int64_t iterations(std::span<const AtomId> vars) const;
  AffineExpr flatten(std::span<const AffineExpr> at, std::span<const int64_t> shape);
  Coordinates unflatten(const AffineExpr& flat, std::span<const int64_t> shape);
  Coordinates reshape(const Coordinates& at, std::span<const int64_t> from,
                      std::span<const int64_t> to);

private:
  AffineExpr digit(const AffineExpr& of, int64_t divisor, int64_t modulus);
  bool join_digits(AffineExpr& index);

  std::vector<Atom> atoms_;
  int var_count_ = 0;
};

}  // namespace fusewright::lowering
