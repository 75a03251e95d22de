#include "emit/legs.hpp"

#include "lowering/legs.hpp"
#include "ops/ops.hpp"

namespace fusewright::cpu {

using namespace lowering;

Val LegEmitter::place(ExprId id, Val position) {
  Ty element = register_type(builder_, DType::Float32, 1);
  Val& strip = strips_[id];
  if (strip == nullptr) {
    strip = builder_.stack_slot(LLVMArrayType2(element, strip_elements));
    LLVMSetAlignment(strip, 64);
  }
  return control_.element(element, strip, position);
}

void LegEmitter::emit(size_t number, Val position) {
  const Leg& leg = stage_.legs[number];
  const ExprId unfinished = number > 0 ? stage_.legs[number - 1].begins : none;
  std::vector<Val>& exprs = values_.scope.exprs;
  const auto fetch = [&](ExprId id) {
    return control_.load(register_type(builder_, DType::Float32, values_.scope.lanes),
                         place(id, position));
  };
  const auto operand = [&](ExprId id) { return exprs[stage_.body[id].operands[0]]; };

  for (const ExprId id : leg.fetched) exprs[id] = fetch(id);
  for (const ExprId id : leg.computed) {
    exprs[id] = id == unfinished ? finish_erf(builder_, operand(id), fetch(id))
                                 : values_.emit(stage_.body[id]);
  }
  for (const ExprId id : leg.kept) control_.store(exprs[id], place(id, position));
  if (leg.begins != none) {
    control_.store(begin_erf(builder_, operand(leg.begins)), place(leg.begins, position));
  }
}

}  // namespace fusewright::cpu
