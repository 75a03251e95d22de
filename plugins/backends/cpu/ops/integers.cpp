#include <fusewright/types.hpp>

#include "ops/arithmetic.hpp"

namespace fusewright::cpu {
namespace {

// Division traps on 0, and on the lowest integer over -1, so those lanes divide by 1.
Reg safe_divisor(Reg b, bool is_signed) {
  return select(is_signed ? equal(b, 0) | equal(b, -1) : equal(b, 0), 1, b);
}

Reg quotient(Reg a, Reg b, bool is_signed) {
  Reg result = a.apply(is_signed ? LLVMSDiv : LLVMUDiv, safe_divisor(b, is_signed));
  if (is_signed) result = select(equal(b, -1), -a, result);
  return select(equal(b, 0), 0, result);
}

Reg shift(LLVMOpcode opcode, Reg x, Reg count) {
  const Reg in_range = less(count, x.width(), false);
  if (opcode == LLVMAShr) return x.apply(opcode, select(in_range, count, x.width() - 1));
  return select(in_range, x.apply(opcode, count), 0);
}

void add_incoming(Reg phi, Reg incoming, LLVMBasicBlockRef from) {
  Val value = incoming.value();
  LLVMAddIncoming(phi.value(), &value, &from, 1);
}

// Squares and multiplies until no lane has a bit of its exponent left.
void define_power(Builder& builder, const std::string& name, Ty type) {
  Val function = builder.begin_function(name, type, {type, type});
  LLVMSetLinkage(function, LLVMInternalLinkage);
  LLVMBasicBlockRef entry = LLVMGetInsertBlock(builder.ir());
  LLVMBasicBlockRef loop = LLVMAppendBasicBlockInContext(builder.context(), function, "loop");
  LLVMBasicBlockRef done = LLVMAppendBasicBlockInContext(builder.context(), function, "done");
  LLVMBuildBr(builder.ir(), loop);

  LLVMPositionBuilderAtEnd(builder.ir(), loop);
  const Reg base(builder, LLVMBuildPhi(builder.ir(), type, "base"));
  const Reg exponent(builder, LLVMBuildPhi(builder.ir(), type, "exponent"));
  const Reg product(builder, LLVMBuildPhi(builder.ir(), type, "product"));
  const Reg next_product = select(equal(exponent & 1, 0), product, product * base);
  const Reg rest = exponent >> 1;
  add_incoming(base, base.with(LLVMGetParam(function, 0)), entry);
  add_incoming(exponent, base.with(LLVMGetParam(function, 1)), entry);
  add_incoming(product, base.integer(1), entry);
  add_incoming(base, base * base, loop);
  add_incoming(exponent, rest, loop);
  add_incoming(product, next_product, loop);
  const Reg any_bits = rest.lanes() == 1 ? rest : rest.intrinsic("llvm.vector.reduce.or");
  LLVMBuildCondBr(builder.ir(), equal(any_bits, 0).value(), done, loop);

  LLVMPositionBuilderAtEnd(builder.ir(), done);
  LLVMBuildRet(builder.ir(), next_product.value());
}

// The loop is a function of its own, so that the caller's block stays in one piece.
Reg unsigned_power(Reg base, Reg exponent) {
  Builder& builder = base.builder();
  const std::string name = text("power.", base.lanes(), "xi", base.width());
  if (LLVMGetNamedFunction(builder.module(), name.c_str()) == nullptr) {
    LLVMBasicBlockRef caller = LLVMGetInsertBlock(builder.ir());
    define_power(builder, name, base.type());
    LLVMPositionBuilderAtEnd(builder.ir(), caller);
  }
  return base.with(builder.call(name.c_str(), base.type(), {base.value(), exponent.value()}));
}

Reg power(Reg base, Reg exponent, bool is_signed) {
  if (!is_signed) return unsigned_power(base, exponent);
  const Reg negative = less(exponent, 0);
  const Reg result = unsigned_power(base, select(negative, exponent & 1, exponent));
  const Reg is_unit = less_equal(base + 1, 2, false) & ~equal(base, 0);
  return select(negative & ~is_unit, 0, result);
}

std::optional<Reg> unary_integer(Op op, bool is_signed, Reg x) {
  if (op == Op::Neg) return -x;
  if (op == Op::Not) return ~x;
  if (op == Op::Abs && !is_signed) return x;
  if (op == Op::Abs) {
    const Reg lowest_is_poison = x.with(LLVMConstNull(x.builder().int_type(1)));
    return x.intrinsic("llvm.abs", {lowest_is_poison});
  }
  if (op != Op::Sign) return std::nullopt;
  const Reg positive = less(0, x, is_signed).resize(x.width());
  return positive - less(x, 0, is_signed).resize(x.width());
}

std::optional<Reg> binary_integer(Op op, bool is_signed, Reg a, Reg b) {
  if (op == Op::Add) return a + b;
  if (op == Op::Sub) return a - b;
  if (op == Op::Mul) return a * b;
  if (op == Op::Div) return quotient(a, b, is_signed);
  if (op == Op::Rem) return a.apply(is_signed ? LLVMSRem : LLVMURem, safe_divisor(b, is_signed));
  if (op == Op::Pow) return power(a, b, is_signed);
  if (op == Op::Or || (op == Op::Max && a.width() == 1)) return a | b;
  if (op == Op::And || (op == Op::Min && a.width() == 1)) return a & b;
  if (op == Op::Xor) return a ^ b;
  if (op == Op::Max) return a.intrinsic(is_signed ? "llvm.smax" : "llvm.umax", {b});
  if (op == Op::Min) return a.intrinsic(is_signed ? "llvm.smin" : "llvm.umin", {b});
  if (op == Op::ShiftLeft) return shift(LLVMShl, a, b);
  if (op == Op::ShiftRight) return shift(is_signed ? LLVMAShr : LLVMLShr, a, b);
  return std::nullopt;
}

}  // namespace

std::optional<Reg> integer_arithmetic(Op op, bool is_signed, const std::vector<Reg>& operands) {
  if (operands.size() == 1) return unary_integer(op, is_signed, operands[0]);
  return binary_integer(op, is_signed, operands[0], operands[1]);
}

}  // namespace fusewright::cpu
