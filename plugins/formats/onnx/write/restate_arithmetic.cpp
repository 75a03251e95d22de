#include <cmath>
#include <numbers>

#include "values.hpp"
#include "write/restate.hpp"

namespace fusewright::onnx {
namespace {

// Braces evaluate their elements in order, so these add nodes in the same order on any compiler.
struct Choice {
  Value condition, chosen, otherwise;
  Value value() const { return select(condition, chosen, otherwise); }
};

Value number_if(Value condition, double number, Value otherwise) {
  return select(condition, scalar_like(otherwise, number), otherwise);
}

Value exp_minus_one(Value x) {
  const Value half_tangent = apply("Tanh", x * 0.5);
  return half_tangent * (apply("Exp", x) + 1);
}

// The rounding of 1 + x cancels between the logarithm and the quotient.
Value log_of_one_plus(Value x) {
  const Value sum = x + 1;
  const Value ratio = x / (sum - 1);
  const Value at_one = apply("Equal", sum, 1.0);
  const Value trivial = apply("Or", at_one, apply("Equal", x, HUGE_VAL));
  return select(trivial, x, apply("Log", sum) * ratio);
}

// 1 - erf(x) loses the tail, which Laplace's continued fraction gives instead.
Value complementary_erf(Value x) {
  const bool precise = x.dtype() == DType::Float64;
  Value fraction = x;
  for (int term = precise ? 96 : 32; term > 0; --term) fraction = x + (term / 2.0) / fraction;
  const Value tail = apply("Exp", -(x * x)) / fraction * std::numbers::inv_sqrtpi;
  return Choice{apply("Less", 1.5, x), tail, 1 - apply("Erf", x)}.value();
}

Value has_sign_bit(Value x) { return apply("Less", x + 1 / x, 0.0); }

Value angle_of(Value y, Value x) {
  const Value rise = apply("Abs", y);
  const Value run = apply("Abs", x);
  // Two zeros and two infinities have no quotient.
  const Value slope = Choice{apply("Equal", rise, run), apply("Sign", rise), rise / run}.value();
  const Value acute = apply("Atan", slope);
  const Value upper = Choice{has_sign_bit(x), std::numbers::pi - acute, acute}.value();
  return upper * Choice{has_sign_bit(y), scalar_like(y, -1), scalar_like(y, 1)}.value();
}

// Processors trap on x / 0 and on the lowest integer / -1.
Value integer_quotient(Value a, Value b) {
  const Value by_zero = apply("Equal", b, 0.0);
  if (is_unsigned(a.dtype())) return number_if(by_zero, 0, a / number_if(by_zero, 1, b));
  const Value special = apply("Or", by_zero, apply("Equal", b, -1.0));
  return Choice{special, a * b, a / number_if(special, 1, b)}.value();
}

Value integer_remainder(Value a, Value b) {
  const Value rest = a - integer_quotient(a, b) * b;
  return number_if(apply("Equal", b, 0.0), 0, rest);
}

// By squaring, since runtimes take integer powers in floating point.
Value integer_power(Value base, Value exponent) {
  Value power = scalar_like(base, 1);
  Value square = base;
  for (int64_t bit = 0; bit < 8 * bytes_of(base.dtype()); ++bit) {
    const Value mask =
        int_constant(base.graph(), static_cast<int64_t>(uint64_t{1} << bit), base.dtype());
    power = power * number_if(apply("Equal", apply("And", exponent, mask), 0.0), 1, square);
    square = square * square;
  }
  if (is_unsigned(base.dtype())) return power;
  const Value shrinks = apply("Not", apply("Equal", apply("Abs", base), 1.0));
  return number_if(apply("And", shrinks, apply("Less", exponent, 0.0)), 0, power);
}

// ONNX shifts unsigned values only, and by less than their width.
Value shifted(const char* op, Value x, Value count) {
  const Value places = cast(count, DType::UInt64);
  Value bits = cast(x, DType::UInt64);
  Value sign;
  if (is_signed(x.dtype()) && std::string_view(op) == "ShiftRight") {
    sign = cast(-cast(apply("Less", x, 0.0), DType::Int64), DType::UInt64);
    bits = apply("Xor", bits, sign);
  }
  bits = apply(op, bits, apply("And", places, 63.0));
  bits = number_if(apply("Less", 63.0, places), 0, bits);
  return cast(sign ? apply("Xor", bits, sign) : bits, x.dtype());
}

Value saturated(Value x, DType to) {
  const Value lowest = x.graph().constant(Tensor::scalar(to, -HUGE_VAL));
  const Value highest = x.graph().constant(Tensor::scalar(to, HUGE_VAL));
  const Value above = apply("LessEqual", highest.constant().get_float(0), x);
  const Value below = apply("LessEqual", x, lowest.constant().get_float(0));
  const Value outside = apply("Or", apply("Or", above, below), is_nan(x));
  return select(above, highest, select(below, lowest, cast(number_if(outside, 0, x), to)));
}

Value mixed_bits(Value bits) {
  const auto scramble = [&](int shift, uint64_t factor) {
    bits = apply("Xor", bits, apply("ShiftRight", bits, shift));
    bits = bits * int_constant(bits.graph(), static_cast<int64_t>(factor), DType::UInt64);
  };
  scramble(30, 0xBF58476D1CE4E5B9);
  scramble(27, 0x94D049BB133111EB);
  return apply("Xor", bits, apply("ShiftRight", bits, 31));
}

Value random_numbers(Node node) {
  const Graph graph = node.graph();
  const Type type = node.output().type();
  const Value golden = int_constant(graph, static_cast<int64_t>(0x9E3779B97F4A7C15), DType::UInt64);
  Value seed = int_constant(graph, node.attrs().get_int("seed"), DType::UInt64);
  if (node.input_count() > 0) seed = seed + golden * cast(node.input(0), DType::UInt64);
  const Value counters = golden * (iota(graph, type.elements(), DType::UInt64) + 1);
  const int digits = type.dtype == DType::Float32 ? 24 : 53;
  const Value top = apply("ShiftRight", mixed_bits(mixed_bits(seed) + counters), 64 - digits);
  return reshape(cast(top, type.dtype) * std::ldexp(1.0, -digits), type.shape);
}

Value restate_integer(Node node) {
  const std::string_view op = node.op();
  if (node.input_count() != 2) return {};
  const Value a = node.input(0);
  const Value b = node.input(1);
  if (op == "Div") return integer_quotient(a, b);
  if (op == "Rem") return integer_remainder(a, b);
  if (op == "Pow") return integer_power(a, b);
  if (op == "ShiftLeft") return shifted("ShiftLeft", a, b);
  if (op == "ShiftRight") return shifted("ShiftRight", a, b);
  return {};
}

Value restate_float(Node node) {
  const std::string_view op = node.op();
  const auto operand = [&](size_t index) { return widened(node.input(index)); };
  if (op == "Rsqrt") return 1 / apply("Sqrt", operand(0));
  if (op == "Expm1") return exp_minus_one(operand(0));
  if (op == "Log1p") return log_of_one_plus(operand(0));
  if (op == "Erfc") return complementary_erf(operand(0));
  if (op == "Cast" && is_integer(node.output().dtype()))
    return saturated(operand(0), node.output().dtype());
  if (op != "Atan2") return {};
  const Value y = operand(0);
  return angle_of(y, operand(1));
}

}  // namespace

Value restate_arithmetic(Node node) {
  if (node.op() == "Random") return random_numbers(node);
  if (node.op_class() != OpClass::Elementwise) return {};
  const DType dtype = node.input(0).dtype();
  if (is_integer(dtype)) return restate_integer(node);
  const Value result = is_float(dtype) ? restate_float(node) : Value();
  return result ? cast(result, node.output().dtype()) : result;
}

}  // namespace fusewright::onnx
