// Emits the expressions of one loop, and passes values to later fissioned loops through the stack.
#pragma once

#include <map>

#include "emit/values.hpp"

namespace fusewright::cpu {

class FissionEmitter {
public:
  FissionEmitter(Builder& builder, const ScheduledStage& stage, ValueEmitter& values)
      : builder_(builder), control_(builder), stage_(stage), values_(values) {}

  // For the lanes of the scope, which start at `position` in the strip.
  void emit(size_t number, Val position);

private:
  Val place(ExprId id, Val position);

  Builder& builder_;
  Control control_;
  const ScheduledStage& stage_;
  ValueEmitter& values_;
  std::map<ExprId, Val> strips_;
};

}  // namespace fusewright::cpu
