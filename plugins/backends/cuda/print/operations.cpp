#include "print/operations.hpp"

#include <bit>
#include <charconv>
#include <cmath>

#include "print/code.hpp"

namespace fusewright::cuda {
namespace {

// A function, an operator, or nothing where the primitive has no such type.
struct Spelling {
  Op op;
  std::string_view floats;
  std::string_view integers;
};

// Any other primitive is the function of the C library that has its name.
constexpr Spelling spellings[] = {{Op::Add, "+", "add"},
                                  {Op::Sub, "-", "subtract"},
                                  {Op::Mul, "*", "multiply"},
                                  {Op::Div, "/", "divide"},
                                  {Op::Rem, "fmod", "modulo"},
                                  {Op::Pow, "pow", "power"},
                                  {Op::Neg, "-", "negate"},
                                  {Op::Abs, "fabs", "absolute"},
                                  {Op::Round, "rint", ""},
                                  {Op::Equal, "==", "=="},
                                  {Op::Less, "<", "<"},
                                  {Op::LessEqual, "<=", "<="},
                                  {Op::And, "", "&"},
                                  {Op::Or, "", "|"},
                                  {Op::Xor, "", "^"},
                                  {Op::Not, "", "~"},
                                  {Op::ShiftLeft, "", "shift_left"},
                                  {Op::ShiftRight, "", "shift_right"}};

std::string function_for(Op op, DType dtype) {
  if (op == Op::Max || op == Op::Min) return op == Op::Max ? "maximum" : "minimum";
  if (op == Op::Sign) return "sign";
  if (op == Op::Not && dtype == DType::Bool) return "!";
  std::string name = name_of(op);
  name[0] = static_cast<char>(std::tolower(name[0]));
  for (const Spelling& spelling : spellings) {
    if (spelling.op == op) name = is_float(dtype) ? spelling.floats : spelling.integers;
  }
  return std::isalpha(name[0]) != 0 && dtype == DType::Float32 ? name + 'f' : name;
}

template <class Float, class Bits>
std::string float_literal(Float value) {
  constexpr bool is_single = sizeof(Float) == 4;
  if (!std::isfinite(value)) {
    return text("bit_cast<", is_single ? "float" : "double", ">(", std::bit_cast<Bits>(value),
                is_single ? "U" : "ULL", " /* ", static_cast<double>(value), " */)");
  }
  std::array<char, 32> buffer{};
  std::string digits(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), value).ptr);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  if (is_single) digits += 'f';
  return std::signbit(value) ? '(' + digits + ')' : digits;
}

}  // namespace

std::string literal(const lowering::Expr& expr) {
  if (expr.dtype == DType::Bool) return expr.number != 0 ? "true" : "false";
  if (!is_float(expr.dtype)) {
    if (expr.number == INT64_MIN) return text(expr.dtype, "(1ULL << 63)");
    return text(expr.dtype, '(', expr.number, ')');
  }
  const auto value = std::bit_cast<double>(expr.number);
  if (expr.dtype == DType::Float64) return float_literal<double, uint64_t>(value);
  return converted(float_literal<float, uint32_t>(static_cast<float>(value)), DType::Float32,
                   expr.dtype);
}

std::string converted(const std::string& value, DType from, DType to) {
  if (from == to) return value;
  if (is_half(from)) return converted(text("widen(", value, ')'), DType::Float32, to);
  if (is_half(to)) {
    const bool is_exact = is_float(from) || bytes_of(from) <= 2;
    const DType via = is_exact && from != DType::Float64 ? DType::Float32 : DType::Float64;
    return text("to_", to, '(', converted(value, from, via), ')');
  }
  if (is_float(from) && is_integer(to)) return text("saturate<", to, ">(", value, ')');
  return text(to, '(', value, ')');
}

std::string operation(Op op, DType from, DType to, std::vector<std::string> operands) {
  if (op == Op::Select) return text(operands[0], " ? ", operands[1], " : ", operands[2]);
  if (op == Op::Cast) return converted(operands[0], from, to);
  if (op == Op::BitCast) return text("bit_cast<", to, ">(", operands[0], ')');
  // These round as they would by way of float32, and devices have instructions for them.
  if (is_half(from) &&
      (op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Max || op == Op::Min))
    return text(function_for(op, DType::Int32), '(', joined(operands), ')');
  if (from == DType::Float16 && (op == Op::Exp || op == Op::Sigmoid || op == Op::Tanh))
    return text("to_float16(quick_", function_for(op, DType::Float64), "(widen(", operands[0],
                ")))");
  if (is_half(from)) {
    for (std::string& operand : operands) operand = converted(operand, from, DType::Float32);
    const DType wide = is_half(to) ? DType::Float32 : to;
    return converted(operation(op, DType::Float32, wide, std::move(operands)), wide, to);
  }
  const std::string function = function_for(op, from);
  if (std::isalpha(function[0]) != 0) return text(function, '(', joined(operands), ')');
  if (operands.size() == 1) return function + operands[0];
  return text(operands[0], ' ', function, ' ', operands[1]);
}

std::string multiply_add(DType dtype, const std::string& a, const std::string& b,
                         const std::string& c) {
  if (!is_float(dtype)) return text("add(multiply(", a, ", ", b, "), ", c, ')');
  return text(dtype == DType::Float32 ? "fmaf(" : "fma(", a, ", ", b, ", ", c, ')');
}

}  // namespace fusewright::cuda
