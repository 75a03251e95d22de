#include "ops/ops.hpp"

#include <algorithm>

#include "jit/support.hpp"
#include "ops/arithmetic.hpp"
#include "ops/convert.hpp"
#include "ops/inline_maths.hpp"

namespace fusewright::cpu {
namespace {

bool is_one_of(Op op, std::initializer_list<Op> ops) {
  return std::find(ops.begin(), ops.end(), op) != ops.end();
}

size_t operand_count(Op op) {
  if (op == Op::Select) return 3;
  const bool binary = is_one_of(op, {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Rem, Op::Pow, Op::Max,
                                     Op::Min, Op::Atan2, Op::And, Op::Or, Op::Xor, Op::ShiftLeft,
                                     Op::ShiftRight, Op::Equal, Op::Less, Op::LessEqual});
  return binary ? 2 : 1;
}

// LLVM does not check types as it builds, and may crash on a mismatch before it can verify.
std::vector<Reg> checked_operands(Builder& builder, Op op, DType dtype,
                                  const std::vector<Val>& operands) {
  if (operands.size() != operand_count(op)) {
    internal_error(name_of(op), " was given ", operands.size(), " operands");
  }
  std::vector<Reg> checked;
  for (Val operand : operands) {
    const DType wanted = op == Op::Select && checked.empty() ? DType::Bool : dtype;
    const int lanes = lanes_of(operands[0]);
    if (LLVMTypeOf(operand) != register_type(builder, wanted, lanes)) {
      internal_error("operand ", checked.size(), " of ", name_of(op), " is not ", lanes, " x ",
                     wanted);
    }
    checked.emplace_back(builder, operand);
  }
  return checked;
}

// Leaves the result for a half type unrounded.
Reg compute(Op op, DType dtype, const std::vector<Reg>& operands) {
  const std::optional<Reg> result = is_float(dtype)
                                        ? float_arithmetic(op, operands)
                                        : integer_arithmetic(op, is_signed(dtype), operands);
  if (!result) internal_error("there is no element-wise primitive ", name_of(op), " for ", dtype);
  return *result;
}

Reg round_result(Op op, DType dtype, Reg result) {
  const bool exact = is_one_of(
      op, {Op::Neg, Op::Abs, Op::Sign, Op::Floor, Op::Ceil, Op::Round, Op::Max, Op::Min, Op::Rem});
  return exact ? result : round_to(dtype, result);
}

// SplitMix64's finaliser.
Reg mix(Reg z) {
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

}  // namespace

Val elementwise(Builder& builder, Op op, DType operand, DType result,
                const std::vector<Val>& operands) {
  const std::vector<Reg> x = checked_operands(builder, op, operand, operands);
  if (op == Op::Select) return select(x[0], x[1], x[2]).value();
  if (op == Op::Cast) return cast(operand, result, x[0]).value();
  if (op == Op::BitCast) return bit_cast(operand, result, x[0]).value();
  if (op == Op::Equal) return equal(x[0], x[1]).value();
  if (op == Op::Less) return less(x[0], x[1], is_signed(operand)).value();
  if (op == Op::LessEqual) return less_equal(x[0], x[1], is_signed(operand)).value();
  return round_result(op, operand, compute(op, operand, x)).value();
}

Val exp_of_nonpositive(Builder& builder, Val x) {
  return float32::exp_of_nonpositive({builder, x}).value();
}

Val begin_erf(Builder& builder, Val x) { return float32::begin_erf({builder, x}).value(); }

Val finish_erf(Builder& builder, Val x, Val begun) {
  return float32::finish_erf({builder, x}, {builder, begun}).value();
}

Val multiply_add(Builder& builder, DType dtype, Val a, Val b, Val c) {
  const Reg x(builder, a);
  if (!is_float(dtype)) return (x * x.with(b) + x.with(c)).value();
  return round_to(dtype, mad(x, x.with(b), x.with(c))).value();
}

Val reduce_lanes(Builder& builder, Op op, DType dtype, Val vector) {
  Reg x(builder, vector);
  for (int half = x.lanes() / 2; half > 0; half /= 2) {
    x = compute(op, dtype, {x.slice(0, half), x.slice(half, half)});
  }
  return round_result(op, dtype, x).value();
}

Val random_uniform(Builder& builder, DType dtype, int64_t seed, Val step, Val position) {
  constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;
  Reg stream = mix(Reg(builder, step) * kGolden + seed);
  if (stream.lanes() == 1) stream = stream.with(builder.splat(stream.value(), lanes_of(position)));
  const Reg bits = mix((Reg(builder, position) + 1) * kGolden + stream);
  if (dtype == DType::Float64) return ((bits >> 11).to_float(64, true) * 0x1p-53).value();
  return ((bits >> 40).resize(32).to_float(32, true) * 0x1p-24).value();
}

}  // namespace fusewright::cpu
