#include "known/ratio.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace fusewright::onnx {
namespace {

using Fit = Ratio::Fit;

constexpr int64_t kLargestDenominator = 1024;
// Up to this, a sum or a product with a denominator cannot overflow.
constexpr int64_t kLargestNumerator = int64_t{1} << 50;

bool holds_between(Extent x, int64_t least, int64_t most) {
  return holds(x >= least) && holds(x <= most);
}

// Whether the type holds the result. Floats keep two bits spare, so that no rounding reaches a
// whole number.
bool fits(const Ratio& x, DType dtype) {
  if (is_float(dtype)) {
    if (is_half(dtype) || x.denominator > kLargestDenominator * kLargestDenominator) return false;
    const int64_t most = dtype == DType::Float32 ? int64_t{1} << 22 : kLargestNumerator;
    return holds_between(x.numerator, -most, most);
  }
  if (dtype == DType::Int64) return true;
  if (dtype == DType::UInt64) return holds(x.numerator >= 0);
  const int64_t values = int64_t{1} << 8 * bytes_of(dtype);
  const int64_t least = is_signed(dtype) ? -values / 2 : 0;
  return holds_between(x.numerator, least, least + values - 1);
}

Ratio reduced(Extent numerator, int64_t denominator, Fit fit = Fit::Exact) {
  const int64_t common = std::gcd(numerator.factor(), denominator) * (denominator < 0 ? -1 : 1);
  Ratio result{floor_div(numerator, common), denominator / common, fit};
  if (fit == Fit::Exact && !std::has_single_bit(static_cast<uint64_t>(result.denominator)))
    result.fit = Fit::Rounded;
  return result;
}

// Whether a term of it is the quotient of something negative.
bool divides_negative(Extent x) {
  fw_extent_op op = 0;
  fw_extent left{};
  fw_extent right{};
  if (!fw_extent_split(x.c(), &op, &left, &right)) return false;
  if (op == FW_EXTENT_FLOOR_DIV) return left.hint < 0;
  return divides_negative(Extent(left)) || divides_negative(Extent(right));
}

// For a >= 0 and b > 0. It prefers (n + 3) / 4 to -(-n / 4), as Conv and Ceil would write it.
Extent plain_quotient(Extent a, Extent b) {
  const Extent quotient = floor_div(a, b);
  return divides_negative(quotient) ? -floor_div(b - 1 - a, b) : quotient;
}

Extent truncated_quotient(Extent a, Extent b) {
  if (const std::optional<Extent> exact = a.divided_by(b)) return *exact;
  const int64_t a_sign = holds(a >= 0) ? 1 : -1;
  const int64_t b_sign = holds(b > 0) ? 1 : -1;
  return a_sign * b_sign * plain_quotient(a_sign * a, b_sign * b);
}

std::optional<Ratio> whole_number(std::string_view op, const Ratio& x) {
  const Extent top = x.numerator;
  const int64_t bottom = x.denominator;
  const auto goes_towards_zero = [&] { return op == "Cast" || (op == "Floor" && holds(top >= 0)); };
  const bool may_slip =
      x.fit == Fit::Undershooting || (x.fit == Fit::Overshooting && !goes_towards_zero());
  if (may_slip && holds(equal(floor_mod(top, bottom), 0))) return std::nullopt;
  if (op == "Floor") return Ratio{floor_div(top, bottom)};
  if (op == "Ceil") return Ratio{ceil_div(top, bottom)};
  if (op == "Cast") return Ratio{truncated_quotient(top, bottom)};
  if (x.fit != Fit::Exact) return std::nullopt;
  const Extent up = floor_div(2 * top + bottom, 2 * bottom);
  const bool tie = holds(equal(floor_mod(2 * top + bottom, 2 * bottom), 0));
  return Ratio{tie ? up - floor_mod(up, 2) : up};
}

std::optional<Ratio> unary_ratio(std::string_view op, const Ratio& x, DType to) {
  if (op == "Cast" && to == DType::Bool) return Ratio{holds(unequal(x.numerator, 0)) ? 1 : 0};
  if (op == "Cast" && !is_integer(to)) return x;
  if (op == "Cast" || op == "Floor" || op == "Ceil" || op == "Round") return whole_number(op, x);
  if (op == "Neg") return Ratio{-x.numerator, x.denominator, x.fit};
  if (op == "Abs") return holds(x.numerator >= 0) ? x : unary_ratio("Neg", x, to);
  return std::nullopt;
}

std::optional<Ratio> product(const Ratio& a, const Ratio& b) {
  int64_t hint = 0;
  if (__builtin_mul_overflow(a.numerator.hint(), b.numerator.hint(), &hint)) return std::nullopt;
  if (a.fit != Fit::Exact && b.fit == Fit::Exact) return product(b, a);
  // Only the rounding of a constant is known.
  if (a.fit != Fit::Exact || (b.fit != Fit::Exact && !b.numerator.number())) return std::nullopt;
  return reduced(a.numerator * b.numerator, a.denominator * b.denominator, b.fit);
}

// Both are whole, or are the numerators over one denominator.
std::optional<Ratio> quotient(Extent a, Extent b, DType dtype) {
  if (holds(equal(b, 0))) return std::nullopt;
  if (is_integer(dtype)) return Ratio{truncated_quotient(a, b)};
  if (const std::optional<int64_t> number = b.number()) return reduced(a, *number);
  if (const std::optional<Extent> exact = a.divided_by(b)) return Ratio{*exact};
  if (const std::optional<Extent> inverse = b.divided_by(a); inverse && inverse->number())
    return reduced(1, inverse->hint());
  return std::nullopt;
}

std::optional<Ratio> binary_ratio(std::string_view op, const Ratio& x, const Ratio& y,
                                  DType dtype) {
  if (op == "Mul") return product(x, y);
  if (x.fit != Fit::Exact || y.fit != Fit::Exact) return std::nullopt;
  const int64_t common = std::max(x.denominator, y.denominator);  // Both are powers of two.
  const Extent a = x.numerator * (common / x.denominator);
  const Extent b = y.numerator * (common / y.denominator);
  if (op == "Equal") return Ratio{holds(equal(a, b)) ? 1 : 0};
  if (op == "Less") return Ratio{holds(a < b) ? 1 : 0};
  if (op == "LessEqual") return Ratio{holds(a <= b) ? 1 : 0};
  if (op == "Min") return reduced(min(a, b), common);
  if (op == "Max") return reduced(max(a, b), common);
  const auto is_huge = [](Extent e) {
    return e.hint() > kLargestNumerator || e.hint() < -kLargestNumerator;
  };
  if (is_huge(a) || is_huge(b)) return std::nullopt;
  if (op == "Add") return reduced(a + b, common);
  if (op == "Sub") return reduced(a - b, common);
  if (op == "Div") return quotient(a, b, dtype);
  if (op == "Pow" && common == 1 && b == 2) return product(x, x);
  if (op != "Rem" || holds(equal(b, 0))) return std::nullopt;
  // In this form, a size plus its padding up to a multiple is seen to be that multiple.
  return reduced(a - b * truncated_quotient(a, b), common);
}

}  // namespace

std::optional<Ratio> ratio_of(const Tensor& tensor, int64_t index) {
  const DType dtype = tensor.dtype();
  if (is_complex(dtype) || (dtype == DType::UInt64 && tensor.get_int(index) < 0))
    return std::nullopt;
  if (!is_float(dtype)) return Ratio{tensor.get_int(index)};
  const double value = tensor.get_float(index);
  for (int64_t bottom = 1; bottom <= kLargestDenominator && std::abs(value) < 0x1p40; ++bottom) {
    const double top = std::round(value * static_cast<double>(bottom));
    const double exact = top / static_cast<double>(bottom);
    if ((dtype == DType::Float32 ? static_cast<float>(exact) : exact) != value) continue;
    const double excess = top == 0 ? 0 : std::fma(value, static_cast<double>(bottom), -top) / top;
    // Below a quarter of the last digit, a product that should be whole rounds back to that.
    const bool slight = std::abs(excess) < (dtype == DType::Float32 ? 0x1p-25 : 0x1p-54);
    const Fit fit = slight ? Fit::Rounded : excess > 0 ? Fit::Overshooting : Fit::Undershooting;
    return Ratio{static_cast<int64_t>(top), bottom, excess == 0 ? Fit::Exact : fit};
  }
  return std::nullopt;
}

std::optional<Ratio> compute(std::string_view op, std::span<const Ratio> operands, DType from,
                             DType to) {
  // A rounded float stands for its quotient only in the type that it was rounded to.
  if (op == "Cast" && is_float(to) && operands[0].fit != Fit::Exact) return std::nullopt;
  const std::optional<Ratio> result = operands.size() == 1
                                          ? unary_ratio(op, operands[0], to)
                                          : binary_ratio(op, operands[0], operands[1], from);
  return result && (to == DType::Bool || (!is_complex(to) && fits(*result, to))) ? result
                                                                                 : std::nullopt;
}

}  // namespace fusewright::onnx
