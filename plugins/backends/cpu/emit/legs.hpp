// Emits the expressions of one leg, and passes values to later legs through the stack.
#pragma once

#include <map>

#include "emit/values.hpp"

namespace fusewright::cpu {

class LegEmitter {
public:
  LegEmitter(Builder& builder, const lowering::Stage& stage, ValueEmitter& values)
      : builder_(builder), control_(builder), stage_(stage), values_(values) {}

  // For the lanes of the scope, which start at `position` in the strip.
  void emit(size_t number, Val position);

private:
  Val place(lowering::ExprId id, Val position);

  Builder& builder_;
  Control control_;
  const lowering::Stage& stage_;
  ValueEmitter& values_;
  std::map<lowering::ExprId, Val> strips_;
};

}  // namespace fusewright::cpu
