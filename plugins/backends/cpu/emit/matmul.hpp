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

// Takes the sums of a whole tile, a vector for each row, with the first row and column.
using FinishTile = std::function<void(Val row, Val column, const std::vector<Val>& sums)>;

// If there is a `finish`, whole tiles go to that instead.
void emit_block_product(const FunctionState& function, const ScheduledStage& stage,
                        ValueEmitter& values, const Block& block, const FinishTile& finish);

}  // namespace fusewright::cpu
