// Cuts a matrix product into blocks for the cores and the caches, and tiles for the registers.
//
// With AVX2, a tile is 6 rows by a panel of 16 columns. The panel stays in the L1 cache while the
// tiles of a block pass over it, and the block's rows of the left operand stay in the L2 cache.
//
// With a symbolic number of rows, each run cuts them evenly into blocks of a fixed greatest size.
#pragma once

#include "schedule/kernel.hpp"

namespace fusewright::cpu {

// It does not depend on the rows, so that all lengths of input share the packed weights.
int64_t panel_width(Extent n, int64_t element_bytes, const Hardware& hardware);
// The same for a constant, whose panels need not be a power of two wide.
int64_t constant_panel_width(Extent n, int64_t element_bytes, const Hardware& hardware);
// Of a register tile of floats, for panels of that width.
int64_t tile_rows(int64_t width, int64_t element_bytes, const Hardware& hardware);

// Adds the loops over the blocks, and the buffer through which the epilogue reads each.
// `narrow` may be null.
void block_product(ScheduledStage& stage, const NarrowFormat* narrow, std::vector<Buffer>& buffers,
                   const Hardware& hardware);

// Whether a register tile would take each step along the left operand in a cache line far from the
// last, for enough panels that a copy pays; and whether each block can make that copy for itself.
bool has_far_steps(const Stage& stage);
bool can_copy_left(const Stage& stage);

}  // namespace fusewright::cpu
