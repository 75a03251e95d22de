#include <cmath>
#include <utility>

#include "ops/arithmetic.hpp"
#include "ops/inline_maths.hpp"
#include "ops/library_maths.hpp"

namespace fusewright::cpu {
namespace {

Reg with_sign_of(Reg x, Reg sign) { return x.intrinsic("llvm.copysign", {sign}); }

// x86 has instructions for at_least and at_most, which ignore the sign of zero and a NaN bound.
// LLVM's own way round that takes three blends.
Reg maximum(Reg a, Reg b) {
  if (!a.machine().is_x86()) return a.intrinsic("llvm.maximum", {b});
  if (a.known_number()) std::swap(a, b);
  if (const std::optional<double> bound = b.known_number()) {
    if (std::isnan(*bound)) return b;
    return *bound == 0 && !std::signbit(*bound) ? magnitude(at_least(a, b)) : at_least(a, b);
  }
  // A zero with b's sign, or b's NaN. Adding it changes only what at_least got wrong.
  const Reg correction = at_least(at_most(b, 0.0), -0.0);
  return at_least(a, b) + correction;
}

Reg minimum(Reg a, Reg b) {
  if (!a.machine().is_x86()) return a.intrinsic("llvm.minimum", {b});
  if (a.known_number()) std::swap(a, b);
  if (const std::optional<double> bound = b.known_number()) {
    if (std::isnan(*bound)) return b;
    return *bound == 0 && std::signbit(*bound) ? -magnitude(at_most(a, b)) : at_most(a, b);
  }
  // The two differ only for opposite zeros or a NaN, and the union of their bits is right for both.
  return (at_most(a, b).bits() | at_most(b, a).bits()).as_float();
}

// Without the instruction, LLVM would call the C library for each lane.
bool has_rounding(Reg x) { return !x.machine().is_x86() || x.machine().has("sse4.1"); }

Reg round_to_even(Reg x) {
  if (has_rounding(x)) return x.intrinsic("llvm.roundeven");
  const double first_without_fraction = x.width() == 32 ? 0x1p23 : 0x1p52;
  const Reg size = magnitude(x);
  const Reg rounded = (size + first_without_fraction) - first_without_fraction;
  return select(less(size, first_without_fraction), with_sign_of(rounded, x), x);
}

Reg round_down(Reg x) {
  if (has_rounding(x)) return x.intrinsic("llvm.floor");
  const Reg nearest = round_to_even(x);
  return select(less(x, nearest), nearest - 1.0, nearest);
}

Reg round_up(Reg x) { return has_rounding(x) ? x.intrinsic("llvm.ceil") : -round_down(-x); }

Reg divide(Reg a, Reg b) {
  int exponent = 0;
  const double divisor = b.known_number().value_or(0);
  const bool power_of_two = std::abs(std::frexp(divisor, &exponent)) == 0.5;
  return power_of_two && std::abs(exponent) < 126 ? a * (1 / divisor) : a / b;
}

// Each of these is within 2 ULP, and has the special values of C's pow.
std::optional<Reg> small_power(Reg x, std::optional<double> exponent) {
  if (exponent == 1.0) return x;
  if (exponent == 2.0) return x * x;
  if (exponent == 3.0) return x * x * x;
  if (exponent == -1.0) return 1.0 / x;
  if (exponent != 0.5) return std::nullopt;
  return select(equal(x, -INFINITY), INFINITY, magnitude(x.intrinsic("llvm.sqrt")));
}

Reg sigmoid_float64(Reg x) {
  const Reg small = library_maths(Op::Exp, {-magnitude(x)}).value();
  return select(less(x, 0.0), small, 1.0) / (small + 1.0);
}

std::optional<Reg> inline_float32(Op op, Reg x) {
  if (op == Op::Exp) return float32::exp(x);
  if (op == Op::Expm1) return float32::expm1(x);
  if (op == Op::Log) return float32::log(x);
  if (op == Op::Log1p) return float32::log1p(x);
  if (op == Op::Sigmoid) return float32::sigmoid(x);
  if (op == Op::Tanh) return float32::tanh(x);
  if (op == Op::Erf) return float32::erf(x);
  return std::nullopt;
}

std::optional<Reg> unary_float(Op op, Reg x) {
  if (op == Op::Neg) return -x;
  if (op == Op::Abs) return magnitude(x);
  if (op == Op::Sign) return select(less(0.0, magnitude(x)), with_sign_of(x.number(1), x), x);
  if (op == Op::Floor) return round_down(x);
  if (op == Op::Ceil) return round_up(x);
  if (op == Op::Round) return round_to_even(x);
  if (op == Op::Sqrt) return x.intrinsic("llvm.sqrt");
  if (op == Op::Rsqrt) return 1.0 / x.intrinsic("llvm.sqrt");
  if (x.width() == 32) return inline_float32(op, x);
  if (op == Op::Sigmoid) return sigmoid_float64(x);
  return std::nullopt;
}

std::optional<Reg> binary_float(Op op, Reg a, Reg b) {
  if (op == Op::Add) return a + b;
  if (op == Op::Sub) return a - b;
  if (op == Op::Mul) return a * b;
  if (op == Op::Div) return divide(a, b);
  if (op == Op::Max) return maximum(a, b);
  if (op == Op::Min) return minimum(a, b);
  if (op == Op::Pow) return small_power(a, b.known_number());
  return std::nullopt;
}

}  // namespace

std::optional<Reg> float_arithmetic(Op op, const std::vector<Reg>& operands) {
  const std::optional<Reg> result = operands.size() == 1
                                        ? unary_float(op, operands[0])
                                        : binary_float(op, operands[0], operands[1]);
  return result ? result : library_maths(op, operands);
}

}  // namespace fusewright::cpu
