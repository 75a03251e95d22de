// The element-wise primitives. docs/primitives.md says what each computes.
#pragma once

#include <iterator>
#include <string_view>

namespace fusewright::lowering {

// clang-format off
enum class Op {
  None,
  Add, Sub, Mul, Div, Rem, Pow, Max, Min, Neg,
  Abs, Sign, Floor, Ceil, Round, Sqrt, Rsqrt, Exp, Expm1,
  Log, Log1p, Sigmoid, Erf, Erfc, Sin, Cos, Tan, Asin,
  Acos, Atan, Atan2, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
  And, Or, Xor, Not, ShiftLeft, ShiftRight, Equal, Less, LessEqual,
  Select, Cast, BitCast, Complex, Real, Imag,
};

inline constexpr const char* op_names[] = {
  "",
  "Add", "Sub", "Mul", "Div", "Rem", "Pow", "Max", "Min", "Neg",
  "Abs", "Sign", "Floor", "Ceil", "Round", "Sqrt", "Rsqrt", "Exp", "Expm1",
  "Log", "Log1p", "Sigmoid", "Erf", "Erfc", "Sin", "Cos", "Tan", "Asin",
  "Acos", "Atan", "Atan2", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh",
  "And", "Or", "Xor", "Not", "ShiftLeft", "ShiftRight", "Equal", "Less", "LessEqual",
  "Select", "Cast", "BitCast", "Complex", "Real", "Imag",
};
// clang-format on
static_assert(std::size(op_names) == static_cast<size_t>(Op::Imag) + 1);

constexpr const char* name_of(Op op) { return op_names[static_cast<int>(op)]; }

// Op::None for any other name.
constexpr Op op_named(std::string_view name) {
  for (size_t op = 0; op < std::size(op_names); ++op) {
    if (name == op_names[op]) return static_cast<Op>(op);
  }
  return Op::None;
}

}  // namespace fusewright::lowering
