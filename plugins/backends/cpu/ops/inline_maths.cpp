// The coefficients are minimax fits of the relative error. After any change here, run ulp_sweep.
#include "ops/inline_maths.hpp"

#include <cmath>
#include <numbers>

namespace fusewright::cpu::float32 {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

constexpr int kBias = 127;
constexpr int kFractionBits = 23;
// Adding this rounds a small number to an integer, and leaves that integer in the low bits.
constexpr double kRounder = 0x1.8p23;
// ln 2 in so few bits that its product with any exponent is exact.
constexpr double kShortLn2 = 0x1.62e4p-1;

// The coefficients start with the constant one.
Reg polynomial(Reg x, const std::vector<double>& coefficients, double scale = 1) {
  auto next = std::rbegin(coefficients);
  Reg sum = x.number(*next * scale);
  while (++next != std::rend(coefficients)) sum = mad(sum, x, *next * scale);
  return sum;
}

// x * polynomial(x). One long chain leaves the processor waiting, so the odd and the even powers
// get one each, unless there is no FMA to make up for the extra rounding.
Reg polynomial_through_zero(Reg x, const std::vector<double>& coefficients) {
  if (!x.machine().fma) return x * polynomial(x, coefficients);
  std::vector<double> odd, even;
  for (const double c : coefficients) (odd.size() == even.size() ? odd : even).push_back(c);
  const Reg square = x * x;
  const Reg odd_part = polynomial(square, odd);
  return mad(x, odd_part, square * polynomial(square, even));
}

Reg clamp(Reg x, double low, double high) { return at_most(at_least(x, low), high); }

// 2^(field - 127), from the low bits of `field`. 0 gives 0, and 255 infinity.
Reg power_of_two(Reg field) { return (field << kFractionBits).as_float(); }

// x = n ln 2 + rest, with |rest| <= ln 2 / 2.
struct Reduced {
  Reg field;  // Has n + offset in its low bits.
  Reg rest;
};

// With `sign` -1, n is that of -x, and `rest` is that of -x negated.
Reduced reduce(Reg x, int offset, double sign = 1) {
  const Reg rounded = mad(x, sign * log2e, kRounder + offset);
  const Reg n = rounded - (kRounder + offset);
  const Reg nearly = mad(n, -sign * kShortLn2, x);
  return {rounded.bits(), mad(n, sign * (kShortLn2 - ln2), nearly)};
}

// scale * e^(sign * r) for |r| <= ln 2 / 2. The scale is a power of two.
Reg exp_near_zero(Reg r, double scale, double sign = 1) {
  return polynomial(
      r,
      {1, sign * 0.999999702, 0.499991506, sign * 0.166676491, 0.0418978408, sign * 0.00828958116},
      scale);
}

// log(x) + shift * ln 2, for a normal, positive x.
Reg log_of_normal(Reg x, std::optional<Reg> shift) {
  constexpr uint32_t kSqrtHalf = 0x3F3504F3;
  const Reg distance = x.bits() - kSqrtHalf;
  const Reg f = ((distance & 0x007FFFFF) + kSqrtHalf).as_float() - 1.0;
  Reg exponent = distance.apply(LLVMAShr, distance.integer(kFractionBits));
  if (shift) exponent = exponent + *shift;
  const Reg tail = polynomial(f, {-0.499999911, 0.333339483, -0.250017822, 0.199621513,
                                  -0.165701091, 0.149169251, -0.143093601, 0.0873943046});
  return mad(exponent.to_float(32, true), ln2, mad(tail * f, f, f));
}

// Replaces `logarithm` where its argument x is not positive and finite.
Reg with_log_limits(Reg x, Reg logarithm) {
  const Reg below = select(equal(x, 0.0), -INFINITY, x.number(NAN));
  return select(less(0.0, x), select(less(x, INFINITY), logarithm, x), below);
}

// Far enough below 1 that one factor 2^(n + kHeadroom) reaches every subnormal result.
constexpr int kHeadroom = 32;
constexpr double kHeadroomScale = 0x1p-32;

}  // namespace

// 2^n comes as two factors, to reach both infinity and the subnormals. At the lower bound both are
// 0, so a masked score gives 0 without the underflow that is slow on some processors.
Reg exp(Reg x) {
  const auto [field, rest] = reduce(clamp(x, -2 * kBias * ln2, 89), 2 * kBias);
  const Reg half = field >> 1;
  return exp_near_zero(rest, 1) * power_of_two(half) * power_of_two(field - half);
}

Reg exp_of_nonpositive(Reg x) {
  constexpr int kOffset = kBias + kHeadroom;
  const auto [field, rest] = reduce(at_least(x, -kOffset * ln2), kOffset);
  return exp_near_zero(rest, kHeadroomScale) * power_of_two(field);
}

// c / (c + c e^-x), with c so small that the sum stays finite while the result is subnormal.
Reg sigmoid(Reg x) {
  constexpr int kOffset = kBias - kHeadroom;
  const auto [field, rest] = reduce(clamp(x, (kOffset - 255) * ln2, kOffset * ln2), kOffset, -1);
  return kHeadroomScale / mad(exp_near_zero(rest, 1, -1), power_of_two(field), kHeadroomScale);
}

// 2 (s (e^r - 1) + s - 1/2), where s = 2^(n - 1) is finite even for the largest results.
Reg expm1(Reg x) {
  const auto [field, r] = reduce(clamp(x, -20, 89), kBias - 1);
  const Reg tail =
      polynomial(r, {0.49999997, 0.166665465, 0.041667439, 0.00836625416, 0.00138702837});
  const Reg s = power_of_two(field);
  const Reg half = mad(mad(tail * r, r, r), s, s - 0.5);
  return select(less(magnitude(x), 0x1p-25), x, half + half);
}

// With x = n ln 2 / 2 + r, s = 2^n and t = tanh r, the addition theorem gives
// ((s + 1) t - (1 - s)) / ((s + 1) - (1 - s) t). That keeps -0, and never passes 1.
Reg tanh(Reg x) {
  const Reg bounded = clamp(x, -10, 10);
  const Reg rounded = mad(bounded, 2 * log2e, kRounder + kBias);
  const Reg n = rounded - (kRounder + kBias);
  const Reg r = mad(n, -ln2 / 2, bounded);  // One step will do: the larger n, the less r counts.
  const Reg t = r * polynomial(r * r, {1, -0.33331272, 0.131106243});
  const Reg s = power_of_two(rounded.bits());
  const Reg sum = s + 1.0;
  const Reg difference = 1.0 - s;
  return mad(sum, t, -difference) / mad(-difference, t, sum);
}

// n / (n + c), where n / c follows the odds erf / erfc. Those need less and less accuracy as they
// grow, and two squarings supply the growth that a polynomial lacks. It never passes 1.
Reg erf(Reg x) { return finish_erf(x, begin_erf(x)); }

Reg begin_erf(Reg x) {
  const Reg a = at_most(magnitude(x), 4.0);
  return polynomial_through_zero(
      a, {0.205651298, 0.147467852, 0.0545872301, 0.0131679168, 0.00319858338, 0.0012188988,
          9.57700686e-05, 0.000896378129, -0.000385313178, 7.38048766e-05});
}

Reg finish_erf(Reg x, Reg begun) {
  Reg n = mad(begun, begun, begun);
  n = mad(n, n, n);
  return ((n / (n + 0.182253718)).bits() | sign_bit(x)).as_float();
}

Reg log(Reg x) {
  // A subnormal's bits, read as an integer, are its value times 2^149.
  const Reg subnormal = less(x, 0x1p-126);
  const Reg normal = select(subnormal, x.bits().to_float(32, true), x);
  return with_log_limits(x, log_of_normal(normal, subnormal.resize(32, true) & -149));
}

Reg log1p(Reg x) {
  const Reg sum = x + 1.0;
  const Reg lost = x - (sum - 1.0);
  const Reg logarithm = log_of_normal(sum, std::nullopt) + lost / sum;
  return select(equal(x, 0.0), x, with_log_limits(sum, logarithm));
}

}  // namespace fusewright::cpu::float32
