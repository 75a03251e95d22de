// Unrolls a parallel loop and jams the copies together, where they have loads or indices in common.
//
// In a depthwise convolution, 8 neighbouring pixels and the 3 taps of one row need 10 loads of the
// image and 3 of the weights for their 24 multiply-adds. In a Gather along the last axis, 8 rows
// share the work on one vector of indices.
#pragma once

#include "schedule/kernel.hpp"

namespace fusewright::cpu {

// Whether the lanes of `var` read one row of a buffer, at positions that are computed from data.
bool gathers_from_row(const Body& body, const AffineExpr& index, AtomId var);

// The short loop whose iterations fill the gaps between the lanes of `var` in a store, or `none`.
AtomId interleaving_loop(const Stage& stage, const AffineExpr& offset, AtomId var);

// Sets the jam of a stage whose vector loop is chosen, and with it the lanes and the cycles.
void choose_jam(ScheduledStage& stage, const TaskLoop& group, int64_t native_lanes,
                const Hardware& hardware);

// The loops of a stage that stitching should leave whole, so that they can be jammed.
VarSet loops_for_jamming(const Stage& stage, const std::vector<Buffer>& buffers,
                         const Hardware& hardware);

// The tile of a lone stage's jammed loop. `rows` counts that loop's iterations and all outside it.
int64_t jammed_tile(const ScheduledStage& stage, int64_t wanted, int64_t rows,
                    const Hardware& hardware);

// The fewest rows of a stitched stage that give its jam something to work with.
int64_t rows_for_jamming(const Stage& stage);

// Whether the rows that a depthwise window covers overflow the L1 cache by their many channels. A
// task then takes each vector of channels through several rows.
bool goes_by_channels(const Stage& stage);

}  // namespace fusewright::cpu
