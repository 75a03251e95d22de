// Step 5, stitching: stages that work on the same rows run in one parallel loop, with no barrier
// between them. A stage that cannot join those it reads goes in the next phase.
//
// Stages share rows if every buffer that passes between them falls into equal slices, and row r of
// each stage touches only slice r. So rows can run in any order, and in parallel.
//
// One stage writes b[i0] for i0 < 64, and the next reads b[j0] for j0 < 64 and j1 < 768. They share
// 64 rows, of which i0 and j0 are the outer variables.
#pragma once

#include <functional>

#include "lowering/ir/stage.hpp"

namespace fusewright::lowering {

// For some stages: whether they should be one parallel loop of so many rows. With 1, one task.
using StitchRule =
    std::function<std::function<bool(Extent rows)>(const std::vector<const Stage*>& stages)>;

// The loops of a stage that must not count rows, besides its serial ones.
using WholeLoops = std::function<VarSet(const Stage&)>;

// With `Streams`, memory is best passed over once and from end to end. So pieces that fill the
// short rows of one buffer share a loop, and a small table is not stitched to a reader that it
// would make jump about.
enum class Order { Any, Streams };

// Gives the loops in the order of their phases. The stages of a group of several have their outer
// variables set, unless all of it is one task.
std::vector<ParallelLoop> group_stages(std::vector<Stage> stages, const StitchRule& rule,
                                       const WholeLoops& whole_loops = {},
                                       Order order = Order::Any);

}  // namespace fusewright::lowering
