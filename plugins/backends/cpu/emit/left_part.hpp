// Emits one expression of a product's left operand, in vectors along the innermost loop over k.
#pragma once

#include "emit/values.hpp"

namespace fusewright::cpu {

class LeftPart {
public:
  LeftPart(const FunctionState& function, const ScheduledStage& stage, const ValueEmitter& outer,
           ExprId expr)
      : expr_(expr), stage_(nest_of(stage, expr)), values_(function, stage_) {
    values_.scope.vars = outer.scope.vars;
  }

  ValueEmitter& values() { return values_; }
  DType dtype() const { return stage_.body[expr_].dtype; }
  Val emit() {
    values_.hoist();
    return values_.widened(expr_);
  }

private:
  static ScheduledStage nest_of(const ScheduledStage& stage, ExprId expr) {
    ScheduledStage nest(Stage{});
    nest.body = stage.body;
    nest.live = stage.body.reach({expr}, {});
    nest.loops = stage.product()->k;
    nest.vector_var = nest.loops.back();
    nest.loops.push_back(stage.product()->m);
    return nest;
  }

  ExprId expr_;
  ScheduledStage stage_;
  ValueEmitter values_;
};

}  // namespace fusewright::cpu
