#include "emit/extents.hpp"

#include <bit>

#include "emit/abi.hpp"

namespace fusewright::cpu {

Val ExtentEmitter::operator()(Extent extent) {
  if (extent.number()) return builder_.index(extent.hint());
  LLVMBasicBlockRef here = LLVMGetInsertBlock(builder_.ir());
  LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(LLVMGetBasicBlockParent(here));
  if (here != entry) LLVMPositionBuilderBefore(builder_.ir(), LLVMGetBasicBlockTerminator(entry));
  Val value = emit(lowering::simplified(extent));
  LLVMPositionBuilderAtEnd(builder_.ir(), here);
  return value;
}

Val ExtentEmitter::emit(Extent extent) {
  if (!lowering::has_formula(extent)) return builder_.index(extent.hint());
  Val& value = known_[extent.c().formula];
  if (value != nullptr) return value;
  const lowering::Formula formula = lowering::parts_of(extent);
  if (formula.symbol >= 0) {
    hints_.resize(std::max<size_t>(hints_.size(), formula.symbol + 1));
    hints_[formula.symbol] = extent.hint();
    Val field =
        control_.element(builder_.int_type(8), frame_, builder_.index(offsetof(Frame, symbols)));
    Ty number = builder_.int_type(64);
    return value = control_.load(
               number, control_.element(number, control_.load(builder_.pointer_type(), field),
                                        builder_.index(formula.symbol)));
  }
  Val a = emit(formula.left);
  Val b = emit(formula.right);
  switch (formula.op) {
    case FW_EXTENT_ADD: return value = control_.add(a, b);
    case FW_EXTENT_SUB: return value = control_.subtract(a, b);
    case FW_EXTENT_MUL: return value = control_.times(a, b);
    case FW_EXTENT_MIN: return value = control_.least(a, b);
    case FW_EXTENT_MAX: return value = control_.select(control_.less(a, b), b, a);
    default: return value = divide(formula.op, a, b);
  }
}

// As in c/extents.h: the quotient rounds down, and a divisor of 0 gives 0.
Val ExtentEmitter::divide(fw_extent_op op, Val a, Val b) const {
  LLVMBuilderRef ir = builder_.ir();
  Val zero = builder_.index(0);
  Val quotient = nullptr;
  if (const auto divisor = constant_of(b);
      divisor && *divisor > 0 && std::has_single_bit<uint64_t>(*divisor)) {
    quotient = LLVMBuildAShr(ir, a, builder_.index(std::countr_zero<uint64_t>(*divisor)), "");
  } else {
    Val by_zero = control_.equal(b, 0);
    a = control_.select(by_zero, zero, a);
    b = control_.select(by_zero, builder_.index(1), b);
    Val rest = LLVMBuildSRem(ir, a, b, "");
    Val was_rounded_up = LLVMBuildAnd(ir, LLVMBuildIsNotNull(ir, rest, ""),
                                      control_.less(LLVMBuildXor(ir, rest, b, ""), zero), "");
    quotient = control_.subtract(LLVMBuildSDiv(ir, a, b, ""),
                                 LLVMBuildZExt(ir, was_rounded_up, builder_.int_type(64), ""));
  }
  return op == FW_EXTENT_FLOOR_DIV ? quotient : control_.subtract(a, control_.times(quotient, b));
}

}  // namespace fusewright::cpu
