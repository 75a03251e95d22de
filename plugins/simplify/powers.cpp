// Pow with a constant exponent. The default rules keep Pow's special values, and stay within the
// error that the maths functions are allowed.
#include <bit>
#include <cmath>
#include <limits>

#include "rewriter.hpp"

namespace fusewright::simplify {
namespace {

constexpr double kMaxExponent = 64;

Value by_squaring(Value x, uint64_t exponent) {
  Value power = x;
  for (int bit = static_cast<int>(std::bit_width(exponent)) - 2; bit >= 0; --bit) {
    power = power * power;
    if (((exponent >> bit) & 1) != 0) power = power * x;
  }
  return power;
}

// A half type rounds once for the whole Pow.
Value widened(Value x) { return is_half(x.dtype()) ? cast(x, DType::Float32) : x; }

Value small_power(const Site& site) {
  const Value x = site.operand(0);
  const std::optional<double> exponent = number_of(site.operand(1));
  if (exponent == 0) return site.number(1);
  if (exponent == 1) return x;
  if (exponent == 2) return x * x;
  // The square leaves the range only where the cube does.
  if (exponent == 3) return cast(by_squaring(widened(x), 3), site.dtype());
  return exponent == -1 && is_float(site.dtype()) ? 1 / x : Value();
}

// Pow differs from the roots at -0 and at -infinity.
Value square_root_power(const Site& site) {
  const std::optional<double> exponent = number_of(site.operand(1));
  if (!exponent || std::abs(*exponent) != 0.5) return {};
  const double infinity = std::numeric_limits<double>::infinity();
  const Value x = site.operand(0);
  const Value root = apply("Abs", apply(*exponent > 0 ? "Sqrt" : "Rsqrt", x));
  const Value is_lowest = apply("Equal", x, -infinity);
  return select(is_lowest, site.number(*exponent > 0 ? infinity : 0), root);
}

Value whole_power(const Site& site) {
  const std::optional<double> exponent = number_of(site.operand(1));
  if (!exponent || *exponent != std::floor(*exponent)) return {};
  const double count = std::abs(*exponent);
  if (count < 1 || count > kMaxExponent || (*exponent < 0 && !is_float(site.dtype()))) return {};
  const Value power = by_squaring(widened(site.operand(0)), static_cast<uint64_t>(count));
  return cast(*exponent < 0 ? 1 / power : power, site.dtype());
}

}  // namespace

Rules power_rules() {
  return {
      {"small_power", "Pow", Holds::Always, small_power},
      {"square_root_power", "Pow", Holds::Always, square_root_power},
      {"whole_power", "Pow", Holds::ForIntegers, whole_power},
  };
}

}  // namespace fusewright::simplify
