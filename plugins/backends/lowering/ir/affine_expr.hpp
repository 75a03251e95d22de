// Index arithmetic. An AffineExpr is an offset plus a sum of scaled atoms, and an atom is a loop
// variable, a quotient or remainder of another AffineExpr (a DivMod), or a value computed from
// data.
//
// Every atom lies in [0, extent). IndexSpace uses those ranges to divide without a DivMod wherever
// it can, so equal indices nearly always come out as equal AffineExprs, and compare with ==.
//
// With i < 5 and j < 4:   (4*i + j) / 4 = i     (4*i + j) % 4 = j     (4*i + j) / 2 = 2*i + (j / 2)
//
// Scales, offsets, extents and divisors may be symbolic: with j < n, (n*i + j) / n = i as well.
#pragma once

#include "lowering/ir/extents.hpp"

namespace fusewright::lowering {

using AtomId = int;
using ExprId = int;
// One bit for each loop variable.
using VarSet = uint64_t;

constexpr int none = -1;

struct Term {
  AtomId atom;
  Extent scale;
  bool operator==(const Term&) const = default;
};

struct AffineExpr {
  Extent offset = 0;
  std::vector<Term> terms{};  // Sorted by atom, with no zero scale.

  static AffineExpr of(AtomId atom) { return {0, {{atom, 1}}}; }
  Extent scale_of(AtomId atom) const;
  // The atom, if the index is nothing else.
  AtomId sole_atom() const;
  bool operator==(const AffineExpr&) const = default;
};

AffineExpr operator+(const AffineExpr& a, const AffineExpr& b);
AffineExpr operator+(AffineExpr a, Extent b);
AffineExpr operator*(AffineExpr a, Extent factor);
inline AffineExpr operator-(const AffineExpr& a, const AffineExpr& b) { return a + b * -1; }

// One index for each axis of a value.
using Coordinates = std::vector<AffineExpr>;

// An integer in [0, extent).
struct Atom {
  enum class Kind { Var, DivMod, Computed };
  Kind kind = Kind::Var;
  Extent extent = 1;
  VarSet vars = 0;
  // A DivMod is `of / divisor`, modulo the extent if it wraps. `of` is never negative.
  AffineExpr of{};
  Extent divisor = 1;
  bool wraps = false;
  // A Computed atom is the value of an expression.
  ExprId expr = none;
};

struct Range {
  Extent low;
  Extent high;  // Inclusive.
};

// The atoms of one loop nest.
class IndexSpace {
public:
  AtomId add_var(Extent extent);
  AtomId add_computed(ExprId expr, Extent extent, VarSet vars);

  const Atom& operator[](AtomId atom) const { return atoms_[atom]; }
  Atom& operator[](AtomId atom) { return atoms_[atom]; }
  int size() const { return static_cast<int>(atoms_.size()); }

  Range range(const AffineExpr& index) const;
  VarSet vars(const AffineExpr& index) const;
  // Whether the index is a sum of one part in `var` and one part in the other variables.
  bool separates(const AffineExpr& index, AtomId var) const;
  // Whether no symbol has a part in it, or in the range of its atoms.
  bool is_fixed(const AffineExpr& index) const;
  // Of a fixed index. `values` holds the value of each variable at its atom's position.
  int64_t evaluate(const AffineExpr& index, std::span<const int64_t> values) const;
  // How far the index moves from one lane to the next, if that is fixed, while `var` runs over
  // `lanes` values from a multiple of `lanes`.
  std::optional<Extent> lane_stride(const AffineExpr& index, AtomId var, int64_t lanes) const;

  // Both round down.
  AffineExpr divide(const AffineExpr& index, Extent divisor);
  AffineExpr modulo(const AffineExpr& index, Extent modulus);
  // The largest factor g of `bound` with index = g * quotient + a remainder in [0, g), or 1.
  Extent clean_factor(const AffineExpr& index, Extent bound, AffineExpr& quotient) const;

  // The variables, outermost first, as the digits of one number.
  AffineExpr count(std::span<const AtomId> vars) const;
  // The product of their extents.
  Extent iterations(std::span<const AtomId> vars) const;
  AffineExpr flatten(std::span<const AffineExpr> at, std::span<const Extent> shape);
  Coordinates unflatten(const AffineExpr& flat, std::span<const Extent> shape);
  Coordinates reshape(const Coordinates& at, std::span<const Extent> from,
                      std::span<const Extent> to);

private:
  AffineExpr digit(const AffineExpr& of, Extent divisor, Extent modulus);
  bool join_digits(AffineExpr& index);

  std::vector<Atom> atoms_;
  int var_count_ = 0;
};

}  // namespace fusewright::lowering
