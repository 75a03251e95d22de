// Cuts attention into tasks of a few rows, each of which runs over the keys a block at a time.
#pragma once

#include "schedule/kernel.hpp"

namespace fusewright::cpu {

// Where the parts of a task's workspace start, in floats. Beside each is its shape when vectors run
// across the rows; for few rows, the first two are transposed.
struct Workspace {
  Workspace(const ScheduledStage& stage, int64_t lanes);

  Ints queries;             // For each product of dots: [depth][rows]
  Ints dots;                // Likewise: [keys][rows]. The first then takes the weights.
  Ints query_norms;         // Likewise: [rows]
  Ints masks;               // For each of KeyBlocks::transposed: [keys][rows]
  int64_t lines = 0;        // [lanes][line_length], on their way to being transposed.
  int64_t line_length = 0;  //
  int64_t sums = 0;         // [rows][sum_length]
  int64_t sum_length = 0;   //
  int64_t peaks = 0;        // [rows]
  int64_t totals = 0;       // [rows]
  int64_t decays = 0;       // [rows]: what the latest block's new peak makes of earlier sums.
  int64_t size = 0;
};

void block_attention(TaskLoop& group, std::vector<Buffer>& buffers, const Hardware& hardware);

}  // namespace fusewright::cpu
