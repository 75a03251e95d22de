// Emits the loop nest of one stage, for one task.
#pragma once

#include "emit/values.hpp"

namespace fusewright::cpu {

// The rows of a task.
struct Tile {
  Val first;
  Val count;
};

void emit_stage(const FunctionState& function, const TaskLoop& group, const ScheduledStage& stage,
                Tile tile);

}  // namespace fusewright::cpu
