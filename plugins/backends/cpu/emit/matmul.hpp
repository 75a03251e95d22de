// Emits one block of a matrix product: register tiles over panels, into the stage's tile buffer.
#pragma once

#include "emit/values.hpp"

namespace fusewright::cpu {

struct Block {
  Val first_row;
  Val rows;
  Val first_column;
  Val columns;
};

void emit_block_product(const FunctionState& function, const ScheduledStage& stage,
                        ValueEmitter& values, const Block& block);

}  // namespace fusewright::cpu
