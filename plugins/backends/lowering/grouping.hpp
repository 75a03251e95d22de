// Stitching: stages that work on the same rows run in one task, with no barrier between them.
#pragma once

#include "lowering/kernel.hpp"

namespace fusewright::lowering {

// Less work than this, in vector instructions, is done sooner than other cores can be told of it.
constexpr double min_parallel_work = 16000;

// Vector instructions, roughly, before any schedule is chosen.
double rough_work(const Stage& stage, const Hardware& hardware);

// Whether these stages should be one group of so many rows.
using StitchRule = std::function<bool(const std::vector<const Stage*>& stages, int64_t rows)>;

// Gives the groups in the order of their phases. The stages of a group of several have their outer
// variables set, unless all of it is one task.
std::vector<Group> group_stages(std::vector<Stage> stages, const Hardware& hardware,
                                const StitchRule& rule = {});

// The distance in elements from one row to the next in an access at `offset`, or 0 if the rows of
// `outer` do not each keep to a slice of the buffer.
int64_t row_stride(IndexSpace& space, std::span<const AtomId> outer, const Index& offset);

}  // namespace fusewright::lowering
