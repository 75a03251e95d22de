#include <algorithm>
#include <cfloat>
#include <cmath>

#include "codes.hpp"
#include "ops/quantized.hpp"

namespace fusewright::onnx {
namespace {

// The primitive has the operator's name, less any prefix "Bitwise".
const char* primitive_of(const Call& call) {
  constexpr std::string_view kPrefix = "Bitwise";
  return call.op().c_str() + (call.op().starts_with(kPrefix) ? kPrefix.size() : 0);
}

Results unary(Call& call) { return apply(primitive_of(call), call.input(0)); }

Results binary(Call& call) { return apply(primitive_of(call), call.input(0), call.input(1)); }

Results greater(Call& call) { return apply("Less", call.input(1), call.input(0)); }

Results greater_or_equal(Call& call) { return apply("LessEqual", call.input(1), call.input(0)); }

Results less_or_equal(Call& call) { return apply("LessEqual", call.input(0), call.input(1)); }

Results error_function(Call& call) {
  const Value x = call.input(0);
  return is_integer(x.dtype()) ? cast(apply("Erf", as_real(x)), x.dtype()) : apply("Erf", x);
}

Results reciprocal(Call& call) { return 1.0 / call.float_input(0); }

Results extreme(Call& call) {
  Value result;
  for (const Value x : call.all_inputs())
    result = result ? apply(primitive_of(call), result, x) : x;
  return result;
}

Results sum_or_mean(Call& call) {
  const Values terms = call.all_inputs();
  const DType dtype = terms[0].dtype();
  const bool mean = call.op() == "Mean";
  const bool one_rounding = terms.size() <= 2 && !mean;
  Value total;
  for (Value term : terms) {
    if (term.dtype() != dtype) fail("the types ", dtype, " and ", term.dtype(), " differ");
    if (!one_rounding) term = widened(term);
    total = total ? total + term : term;
  }
  return cast(mean ? total / terms.size() : total, dtype);
}

Results modulo(Call& call) {
  const Value divisor = call.input(1);
  const Value rest = apply("Rem", call.input(0), divisor);
  if (call.flag("fmod") || is_unsigned(rest.dtype())) return rest;
  // The result takes the divisor's sign. A form without comparisons keeps formulas free of guards.
  const Tensor fixed = divisor.constant();
  if (fixed && fixed.dtype() == DType::Int64 && fixed.elements() == 1 && fixed.get_int(0) > 0 &&
      fixed.get_int(0) <= INT64_MAX / 2)
    return apply("Rem", rest + divisor, divisor);
  const Value opposed = apply("Xor", apply("Less", rest, 0.0), apply("Less", divisor, 0.0));
  const Value inexact = apply("Not", apply("Equal", rest, 0.0));
  const Value wraps = apply("And", opposed, inexact);
  const Value result = select(wraps, rest + divisor, rest);
  if (!is_float(rest.dtype())) return result;
  const Value zero = apply("Sign", divisor) * 0.0;
  return select(inexact, result, zero);
}

bool is_exact_in(Value number, DType dtype) {
  const Tensor constant = number.constant();
  if (!constant || constant.elements() != 1) return false;
  const double value = constant.get_float(0);
  return std::abs(value) < 0x1p53 && Tensor::scalar(dtype, value).get_float(0) == value;
}

// The exponent may be of another type. The power is then taken in one that holds both.
Results power(Call& call) {
  const Value base = call.input(0);
  const Value exponent = call.input(1);
  DType common = DType::Float64;
  if (exponent.dtype() == base.dtype() || is_exact_in(exponent, base.dtype())) {
    common = base.dtype();
  } else if (is_integer(base.dtype()) && is_integer(exponent.dtype())) {
    common = DType::Int64;
  } else if (is_float(base.dtype()) && is_float(exponent.dtype())) {
    common = std::max({base.dtype(), exponent.dtype(), DType::Float32});
  }
  const Value wide = cast(base, common);
  return cast(apply("Pow", wide, cast(exponent, common)), base.dtype());
}

Results bit_shift(Call& call) {
  if (!call.has("direction")) fail("attribute 'direction' is missing");
  const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return apply(left ? "ShiftLeft" : "ShiftRight", call.input(0), call.input(1));
}

Results clip(Call& call) {
  Value x = call.input(0);
  Value low;
  Value high;
  if (call.opset() < 11) {
    low = scalar_like(x, call.get_float("min", -FLT_MAX));
    high = scalar_like(x, call.get_float("max", FLT_MAX));
  } else {
    low = call.optional_input(1);
    high = call.optional_input(2);
  }
  if (low) x = apply("Max", x, reshape(low, {}));
  if (high) x = apply("Min", x, reshape(high, {}));
  return x;
}

Results test_nan(Call& call) { return is_nan(call.input(0)); }

Results test_infinite(Call& call) {
  const Value x = call.float_input(0);
  const bool positive = call.flag("detect_positive", true);
  const bool negative = call.flag("detect_negative", true);
  if (positive && negative) return apply("Equal", apply("Abs", x), HUGE_VAL);
  if (positive || negative) return apply("Equal", x, positive ? HUGE_VAL : -HUGE_VAL);
  return broadcast(int_constant(call.graph(), 0, DType::Bool), x.extents());
}

Results where(Call& call) { return select(call.input(0), call.input(1), call.input(2)); }

Results convert_type(Call& call) {
  const bool saturate = call.flag("saturate", true);
  call.ignore("round_mode");  // It concerns only float8e8m0, to which nothing is converted.
  if (const NarrowType* narrow = narrow_type_of(call)) {
    call.ignore("to");
    call.item(1);
    return cast_to_narrow(*narrow, call.input(0), saturate, call.opset());
  }
  const DType to = call.op() == "Cast" ? dtype_of_code(call.get_int("to")) : call.input(1).dtype();
  return cast(call.input(0), to);
}

Results bit_cast(Call& call) {
  const Value x = call.input(0);
  const DType to = dtype_of_code(call.get_int("to"));
  if (bytes_of(to) != bytes_of(x.dtype())) fail(x.dtype(), " and ", to, " differ in width");
  if (to == x.dtype() || to == DType::Bool || x.dtype() == DType::Bool) return cast(x, to);
  return call.graph().add("BitCast", {x}, {{"to", to}});
}

}  // namespace

Family arithmetic_family() {
  return {"Arithmetic, logic and types",
          {
              {"Abs", 6, unary},
              {"Acos", 7, unary},
              {"Acosh", 9, unary},
              {"Add", 7, binary},
              {"And", 7, binary},
              {"Asin", 7, unary},
              {"Asinh", 9, unary},
              {"Atan", 7, unary},
              {"Atanh", 9, unary},
              {"BitCast", 26, bit_cast, "Not for complex types."},
              {"BitShift", 11, bit_shift},
              {"BitwiseAnd", 18, binary},
              {"BitwiseNot", 18, unary},
              {"BitwiseOr", 18, binary},
              {"BitwiseXor", 18, binary},
              {"Cast", 6, convert_type, "A float saturates to an integer type, and NaN gives 0."},
              {"CastLike", 15, convert_type},
              {"Ceil", 6, unary},
              {"Clip", 6, clip},
              {"Cos", 7, unary},
              {"Cosh", 9, unary},
              {"Div", 7, binary},
              {"Equal", 7, binary},
              {"Erf", 9, error_function},
              {"Exp", 6, unary},
              {"Expm1", 29, unary},
              {"Floor", 6, unary},
              {"Greater", 7, greater},
              {"GreaterOrEqual", 12, greater_or_equal},
              {"IsInf", 10, test_infinite},
              {"IsNaN", 9, test_nan},
              {"Less", 7, binary},
              {"LessOrEqual", 12, less_or_equal},
              {"Log", 6, unary},
              {"Log1p", 29, unary},
              {"Max", 6, extreme},
              {"Mean", 6, sum_or_mean},
              {"Min", 6, extreme},
              {"Mod", 10, modulo},
              {"Mul", 7, binary},
              {"Neg", 6, unary},
              {"Not", 1, unary},
              {"Or", 7, binary},
              {"Pow", 7, power},
              {"Reciprocal", 6, reciprocal},
              {"Round", 11, unary},
              {"Sigmoid", 6, unary},
              {"Sign", 9, unary},
              {"Sin", 7, unary},
              {"Sinh", 9, unary},
              {"Sqrt", 6, unary},
              {"Sub", 7, binary},
              {"Sum", 6, sum_or_mean},
              {"Tan", 7, unary},
              {"Tanh", 6, unary},
              {"Where", 9, where},
              {"Xor", 7, binary},
          }};
}

}  // namespace fusewright::onnx
