#include "emit/control.hpp"

namespace fusewright::cpu {
namespace {

Ty element_type(Ty type) {
  return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type) : type;
}

}  // namespace

std::optional<int64_t> constant_of(Val value) {
  if (LLVMIsAConstantInt(value) == nullptr) return std::nullopt;
  return LLVMConstIntGetSExtValue(value);
}

Val Control::times(Val a, Val b) const {
  if (const auto number = constant_of(b)) return times(a, *number);
  return LLVMBuildMul(ir_, a, builder_.splat(b, lanes_of(a)), "");
}

Val Control::divide(Val a, Val b) const {
  if (const auto number = constant_of(b)) return divide(a, *number);
  return LLVMBuildUDiv(ir_, a, builder_.splat(b, lanes_of(a)), "");
}

Val Control::modulo(Val a, Val b) const {
  if (const auto number = constant_of(b)) return modulo(a, *number);
  return LLVMBuildURem(ir_, a, builder_.splat(b, lanes_of(a)), "");
}

LLVMBasicBlockRef Control::new_block() const {
  return LLVMAppendBasicBlockInContext(builder_.context(),
                                       LLVMGetBasicBlockParent(LLVMGetInsertBlock(ir_)), "");
}

Val Control::like(Val value, int64_t number) const {
  return builder_.splat(LLVMConstInt(element_type(LLVMTypeOf(value)), number, 1), lanes_of(value));
}

void Control::loop(Val begin, Val end, Val step, const std::function<void(Val)>& body) const {
  if (constant_of(begin) && constant_of(end) && constant_of(step) &&
      *constant_of(end) - *constant_of(begin) <= *constant_of(step)) {
    return when(less(begin, end), [&] { body(begin); });
  }
  when(less(begin, end), [&] {
    LLVMBasicBlockRef before = LLVMGetInsertBlock(ir_);
    LLVMBasicBlockRef first = new_block();
    LLVMBuildBr(ir_, first);
    LLVMPositionBuilderAtEnd(ir_, first);
    Val counter = LLVMBuildPhi(ir_, builder_.int_type(64), "");
    LLVMAddIncoming(counter, &begin, &before, 1);
    body(counter);
    Val next = LLVMBuildNSWAdd(ir_, counter, step, "");
    LLVMBasicBlockRef last = LLVMGetInsertBlock(ir_);
    LLVMAddIncoming(counter, &next, &last, 1);
    LLVMBasicBlockRef after = new_block();
    LLVMBuildCondBr(ir_, less(next, end), first, after);
    LLVMPositionBuilderAtEnd(ir_, after);
  });
}

void Control::when(Val condition, const std::function<void()>& body) const {
  if (LLVMIsAConstantInt(condition) != nullptr) {
    if (LLVMConstIntGetZExtValue(condition) != 0) body();
    return;
  }
  LLVMBasicBlockRef taken = new_block();
  LLVMBasicBlockRef after = new_block();
  LLVMBuildCondBr(ir_, condition, taken, after);
  LLVMPositionBuilderAtEnd(ir_, taken);
  body();
  LLVMBuildBr(ir_, after);
  LLVMPositionBuilderAtEnd(ir_, after);
}

void Control::either(Val condition, const std::function<void()>& body,
                     const std::function<void()>& otherwise) const {
  LLVMBasicBlockRef taken = new_block();
  LLVMBasicBlockRef other = new_block();
  LLVMBasicBlockRef after = new_block();
  LLVMBuildCondBr(ir_, condition, taken, other);
  for (LLVMBasicBlockRef block : {taken, other}) {
    LLVMPositionBuilderAtEnd(ir_, block);
    block == taken ? body() : otherwise();
    LLVMBuildBr(ir_, after);
  }
  LLVMPositionBuilderAtEnd(ir_, after);
}

void Control::prefetch(Val address, int level) const {
  const auto flag = [&](int value) { return LLVMConstInt(builder_.int_type(32), value, 0); };
  builder_.intrinsic("llvm.prefetch", {builder_.pointer_type()},
                     {address, /*write=*/flag(0), /*locality=*/flag(4 - level), /*data=*/flag(1)});
}

Val Control::block_length(Val start, Val step, Val total) const {
  const std::optional<int64_t> each = constant_of(step);
  const std::optional<int64_t> all = constant_of(total);
  if (!each || !all) return least(subtract(total, start), step);
  if (*each >= *all) return total;
  if (*all % *each == 0) return step;
  return select(less(start, builder_.index(*all - *each)), step, builder_.index(*all % *each));
}

Val Control::load(Ty type, Val address) const {
  Val value = LLVMBuildLoad2(ir_, type, address, "");
  LLVMSetAlignment(value, 1);
  return value;
}

Val Control::store(Val value, Val address) const {
  Val instruction = LLVMBuildStore(ir_, value, address);
  LLVMSetAlignment(instruction, 1);
  return instruction;
}

Val Control::ramp(int bits, int lanes, int64_t step) const {
  std::vector<Val> steps(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    steps[lane] = LLVMConstInt(builder_.int_type(bits), lane * step, 1);
  }
  return lanes == 1 ? steps[0] : LLVMConstVector(steps.data(), lanes);
}

}  // namespace fusewright::cpu
