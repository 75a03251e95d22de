// Chooses the grid of tiles that a kernel runs in.
#pragma once

#include "core.hpp"

namespace fusewright::ascend {

struct Tiling {
  Shape grid;
  int64_t cores = 1;
  // A lone sort, scan, scatter or arg-reduction whose axis does not fit the UB goes to the chip's
  // AI CPU, which works in global memory.
  bool on_ai_cpu = false;
  // From a walk over every tile.
  Usage usage;
  double estimated_seconds = 0;
};

// Declines a kernel whose smallest tile does not fit.
Tiling choose_tiling(const Kernel& kernel, const Chip& chip);

// Runs every tile of the grid.
Usage run_grid(Core& core, const Shape& grid);

// Ascend's rule for sharing a float32 sum among the cores by atomic addition.
bool suits_atomics(const Kernel& kernel, const Chip& chip);

}  // namespace fusewright::ascend
