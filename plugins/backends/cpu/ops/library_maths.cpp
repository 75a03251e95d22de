#include "ops/library_maths.hpp"

#include <fusewright/types.hpp>

namespace fusewright::cpu {
namespace {

// The types in which SLEEF is right for every input. In the others it fails near the ends of the
// range, so float32 goes through its float64 version, and float64 through the C library.
enum class Trust { Both, Float32, Neither };

struct Routine {
  Op op;
  const char* name;
  const char* accuracy;  // SLEEF's bound, in tenths of a ULP.
  Trust trust;
};

constexpr Routine kRoutines[] = {
    {Op::Exp, "exp", "u10", Trust::Float32},     {Op::Expm1, "expm1", "u10", Trust::Both},
    {Op::Log, "log", "u10", Trust::Both},        {Op::Log1p, "log1p", "u10", Trust::Neither},
    {Op::Erf, "erf", "u10", Trust::Both},        {Op::Erfc, "erfc", "u15", Trust::Both},
    {Op::Sin, "sin", "u10", Trust::Both},        {Op::Cos, "cos", "u10", Trust::Both},
    {Op::Tan, "tan", "u10", Trust::Float32},     {Op::Asin, "asin", "u10", Trust::Both},
    {Op::Acos, "acos", "u10", Trust::Both},      {Op::Atan, "atan", "u10", Trust::Both},
    {Op::Atan2, "atan2", "u10", Trust::Both},    {Op::Sinh, "sinh", "u35", Trust::Neither},
    {Op::Cosh, "cosh", "u35", Trust::Neither},   {Op::Tanh, "tanh", "u10", Trust::Both},
    {Op::Asinh, "asinh", "u10", Trust::Neither}, {Op::Acosh, "acosh", "u10", Trust::Neither},
    {Op::Atanh, "atanh", "u10", Trust::Both},    {Op::Pow, "pow", "u10", Trust::Float32},
    {Op::Rem, "fmod", "", Trust::Neither},
};

const char* sleef_extension(const Machine& machine) {
  if (!machine.is_x86()) return "advsimd";
  if (machine.vector_bytes == 64) return "avx512f";
  return machine.vector_bytes == 32 ? "avx2" : "sse2";
}

// Lets LLVM share, hoist and drop the calls. Nothing reads errno.
void mark_pure(Builder& builder, const std::string& symbol) {
  Val function = LLVMGetNamedFunction(builder.module(), symbol.c_str());
  builder.add_attribute(function, "memory");  // With no argument, this is memory(none).
  builder.add_attribute(function, "willreturn");
}

// Calls a function of `step` lanes as often as it takes. Fewer lanes are repeated to fill one
// call, so an element gets the same bits in a tail as in a full vector.
Reg call_in_pieces(const std::string& symbol, int step, const std::vector<Reg>& operands) {
  Builder& builder = operands[0].builder();
  const int lanes = operands[0].lanes();
  std::vector<Reg> pieces;
  for (int first = 0; first < lanes; first += step) {
    std::vector<int> picks(step);
    for (int i = 0; i < step; ++i) picks[i] = (first + i) % lanes;
    std::vector<Val> arguments;
    arguments.reserve(operands.size());
    for (const Reg& x : operands) arguments.push_back(builder.shuffle(x.value(), nullptr, picks));
    pieces.emplace_back(builder, builder.call(symbol.c_str(), LLVMTypeOf(arguments[0]), arguments));
  }
  mark_pure(builder, symbol);
  return concatenate(pieces).slice(0, lanes);
}

Reg call_sleef(const Routine& routine, const std::vector<Reg>& operands) {
  const Reg x = operands[0];
  const int step = x.machine().vector_bytes * 8 / x.width();
  const std::string symbol = text("Sleef_", routine.name, x.width() == 32 ? 'f' : 'd', step, '_',
                                  routine.accuracy, sleef_extension(x.machine()));
  return call_in_pieces(symbol, step, operands);
}

}  // namespace

std::optional<Reg> library_maths(Op op, const std::vector<Reg>& operands) {
  for (const Routine& routine : kRoutines) {
    if (routine.op != op) continue;
    const bool is_float64 = operands[0].width() == 64;
    if (routine.trust == Trust::Both || (routine.trust == Trust::Float32 && !is_float64)) {
      return call_sleef(routine, operands);
    }
    if (is_float64) return call_in_pieces(routine.name, 1, operands);
    std::vector<Reg> wide = operands;
    for (Reg& x : wide) x = x.resize(64);
    return call_sleef(routine, wide).resize(32);
  }
  return std::nullopt;
}

}  // namespace fusewright::cpu
