#include "emit/fission.hpp"

#include "ops/ops.hpp"

namespace fusewright::cpu {

Val FissionEmitter::place(ExprId id, Val position) {
  Ty element = register_type(builder_, DType::Float32, 1);
  Val& strip = strips_[id];
  if (strip == nullptr) {
    strip = builder_.stack_slot(LLVMArrayType2(element, strip_elements));
    LLVMSetAlignment(strip, 64);
  }
  return control_.element(element, strip, position);
}

void FissionEmitter::emit(size_t number, Val position) {
  const FissionedLoop& loop = stage_.fissioned[number];
  const ExprId unfinished = number > 0 ? stage_.fissioned[number - 1].begins : none;
  std::vector<Val>& exprs = values_.scope.exprs;
  const auto fetch = [&](ExprId id) {
    return control_.load(register_type(builder_, DType::Float32, values_.scope.lanes),
                         place(id, position));
  };
  const auto operand = [&](ExprId id) { return exprs[stage_.body[id].operands[0]]; };

  for (const ExprId id : loop.fetched) exprs[id] = fetch(id);
  for (const ExprId id : loop.computed) {
    exprs[id] = id == unfinished ? finish_erf(builder_, operand(id), fetch(id))
                                 : values_.emit(stage_.body[id]);
  }
  for (const ExprId id : loop.kept) control_.store(exprs[id], place(id, position));
  if (loop.begins != none) {
    control_.store(begin_erf(builder_, operand(loop.begins)), place(loop.begins, position));
  }
}

}  // namespace fusewright::cpu
