#include "lowering/ir/extents.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace fusewright::lowering {
namespace {

constexpr int64_t least_typical_symbol = 64;
constexpr double greatest_typical = 1e18;

double typical_value(Extent extent) {
  if (!has_formula(extent)) return static_cast<double>(extent.hint());
  const Formula formula = parts_of(extent);
  if (formula.symbol >= 0)
    return static_cast<double>(std::max(extent.hint(), least_typical_symbol));
  const double a = typical_value(formula.left);
  const double b = typical_value(formula.right);
  switch (formula.op) {
    case FW_EXTENT_ADD: return a + b;
    case FW_EXTENT_SUB: return a - b;
    case FW_EXTENT_MUL: return a * b;
    case FW_EXTENT_FLOOR_DIV: return b == 0 ? 0 : std::floor(a / b);
    case FW_EXTENT_FLOOR_MOD: return b == 0 ? 0 : a - b * std::floor(a / b);
    case FW_EXTENT_MIN: return std::min(a, b);
    default: return std::max(a, b);
  }
}

std::string spelled_as_written(Extent extent) {
  if (!has_formula(extent)) return text(extent.hint());
  const Formula formula = parts_of(extent);
  if (formula.symbol >= 0) return text('s', formula.symbol);
  const std::string a = spelled_as_written(formula.left);
  const std::string b = spelled_as_written(formula.right);
  switch (formula.op) {
    case FW_EXTENT_ADD: return text('(', a, " + ", b, ')');
    case FW_EXTENT_SUB: return text('(', a, " - ", b, ')');
    case FW_EXTENT_MUL: return text(b, '*', a);
    case FW_EXTENT_FLOOR_DIV: return text("floor_div(", a, ", ", b, ')');
    case FW_EXTENT_FLOOR_MOD: return text("floor_mod(", a, ", ", b, ')');
    case FW_EXTENT_MIN: return text("min(", a, ", ", b, ')');
    default: return text("max(", a, ", ", b, ')');
  }
}

}  // namespace

std::optional<Extent> exact_quotient(Extent a, Extent b) {
  if (b.hint() == 0 || a.hint() % b.hint() != 0) return std::nullopt;
  if (!has_formula(a) && !has_formula(b)) return a.hint() / b.hint();
  if (b == 1) return a;
  return a == b ? Extent(1) : a.divided_by(b);
}

std::optional<int64_t> fixed_remainder(Extent a, int64_t b) {
  const int64_t rest = a.hint() % b;
  return a.number() || (a - rest).factor() % b == 0 ? std::optional(rest) : std::nullopt;
}

Extent common_factor(Extent a, Extent b) {
  if (a.number() && b.number()) return std::gcd(a.hint(), b.hint());
  if (a == 0 || b == 0) return a == 0 ? b : a;
  const int64_t number = std::gcd(a.factor(), b.factor());
  if (a.number() || b.number()) return number;
  const Extent first = *a.divided_by(a.factor());
  const Extent second = *b.divided_by(b.factor());
  for (const auto& [part, whole] : {std::pair(first, second), std::pair(second, first)}) {
    const Extent positive = part.hint() < 0 ? -part : part;
    if (divides(positive, whole) && holds(positive > 0)) return positive * number;
  }
  return number;
}

int64_t typical(Extent extent) {
  if (extent.number()) return extent.hint();
  const double value =
      std::clamp(typical_value(simplified(extent)), -greatest_typical, greatest_typical);
  return std::max(extent.hint(), static_cast<int64_t>(value));
}

Formula parts_of(Extent extent) {
  fw_extent_op op = 0;
  fw_extent left{};
  fw_extent right{};
  if (fw_extent_split(extent.c(), &op, &left, &right)) return {op, Extent(left), Extent(right)};
  return {.symbol = fw_extent_symbol(extent.c())};
}

std::string spelled(Extent extent) { return spelled_as_written(simplified(extent)); }

}  // namespace fusewright::lowering
