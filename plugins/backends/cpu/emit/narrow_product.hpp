// Emits one block of a product with narrow weights: it copies the block's rows of the left operand,
// with their zero points, scales and sums, and runs register tiles over the copy.
#pragma once

#include "emit/matmul.hpp"

namespace fusewright::cpu {

void emit_narrow_block(const FunctionState& function, const ScheduledStage& stage,
                       ValueEmitter& values, const Block& block);

}  // namespace fusewright::cpu
