// What the lowering asks of an extent, which is a number or a formula over a run's symbols.
//
// Loops that are built from proofs are right at every size, and those built from `typical` sizes
// are merely quick at most. A guard is the last resort, since each may cost a compilation.
#pragma once

#include <fusewright/types.hpp>
#include <optional>

namespace fusewright::lowering {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }
inline Extent round_up(Extent a, int64_t b) { return ceil_div(a, b) * b; }

inline bool is_symbolic(Extent extent) { return !extent.number(); }

// False means unknown.
inline bool surely_at_most(Extent a, Extent b) {
  return a.hint() <= b.hint() && ((a.number() && b.number()) || provably(a <= b));
}
inline bool surely_below(Extent a, Extent b) { return surely_at_most(a + 1, b); }

// a / b, if that provably leaves nothing over.
std::optional<Extent> exact_quotient(Extent a, Extent b);
inline bool divides(Extent divisor, Extent a) { return exact_quotient(a, divisor).has_value(); }
// a % b, if that is the same in every run. It goes by the formula alone, and never by a guard.
std::optional<int64_t> fixed_remainder(Extent a, int64_t b);
// A positive extent that divides both. For numbers, it is the greatest.
Extent common_factor(Extent a, Extent b);

// The size to plan for: the hint, but with no symbol below 64. A first request of three words then
// gets loops that suit a page too. It must never decide what is correct.
int64_t typical(Extent extent);

// A formula's last operation. A symbol has none, and gives its place among a run's values.
struct Formula {
  fw_extent_op op = 0;
  Extent left{};
  Extent right{};
  int64_t symbol = -1;
};
// Start from simplified(extent), and do not simplify the parts.
Formula parts_of(Extent extent);
inline Extent simplified(Extent extent) { return Extent(fw_extent_simplify(extent.c())); }
inline bool has_formula(Extent extent) { return extent.c().formula != nullptr; }

// Such as "(12*s0 + 3)". Symbols go by place, so the same text is the same computation.
std::string spelled(Extent extent);

}  // namespace fusewright::lowering
