// The normal form of an extent: a sum of products of atoms, with integer coefficients.
// `(n + 1) * 12 - 12` is {[n]: 12}, and `(h + 1) / 2 + 3` is {[]: 3, [quotient(h + 1, 2)]: 1}.
#pragma once

#include <fusewright/extents.hpp>
#include <map>

namespace fusewright::core {

// A symbol, or an operation that sums and products cannot express. Atoms are interned.
struct Atom {
  size_t id = 0;        // Rises with creation, which gives terms an order.
  fw_extent_op op = 0;  // 0 for a symbol.
  size_t symbol = 0;
  fw_extent left{};
  fw_extent right{};
  int64_t hint = 0;
  int64_t size = 1;  // The operations that evaluating it takes.
};

// Sorted by id, with repeats for powers.
using Monomial = std::vector<const Atom*>;

// By degree first. Multiplying keeps this order, which long division needs.
struct MonomialOrder {
  bool operator()(const Monomial& a, const Monomial& b) const;
};

// No coefficient is 0, and the number comes first.
using Polynomial = std::map<Monomial, int64_t, MonomialOrder>;

struct PolynomialOrder {
  bool operator()(const Polynomial& a, const Polynomial& b) const;
};

// Thrown when a number passes 64 bits, or a formula its limit.
struct FormulaTooLarge {};

Polynomial polynomial_of(int64_t number);
Polynomial polynomial_of(const Atom& atom);
int64_t constant_term(const Polynomial& p);
bool is_number(const Polynomial& p);
// The atom, if the polynomial is nothing else.
const Atom* lone_atom(const Polynomial& p);
int64_t hint_of(const Polynomial& p);
// The greatest common divisor of the coefficients, with or without the number.
int64_t content_of(const Polynomial& p, bool with_number);

// a + scale * b
Polynomial add_scaled(Polynomial a, const Polynomial& b, int64_t scale);
Polynomial scaled(const Polynomial& p, int64_t scale);
Polynomial multiplied(const Polynomial& a, const Polynomial& b);

// dividend = quotient * divisor + rest, where the quotient takes every term that divides evenly.
struct Division {
  Polynomial quotient;
  Polynomial rest;
};
Division divide_terms(Polynomial dividend, const Polynomial& divisor);

// An operation on numbers, which wraps as the primitives do.
int64_t apply_to_numbers(fw_extent_op op, int64_t a, int64_t b);

// Arithmetic in which the ends of int64_t stand for the infinities.
int64_t saturating_add(int64_t a, int64_t b);
int64_t saturating_mul(int64_t a, int64_t b);

}  // namespace fusewright::core
