// Maps element-wise work, reductions, scans, scatters and stitched rows onto teams of threads.
#pragma once

#include "schedule/plan.hpp"

namespace fusewright::cuda {

// How many blocks should share each result of a lone reduction.
int64_t parts_for(const Stage& stage, const std::vector<Buffer>& buffers, const Choices& choices);

// The threads that the group would like a block to have.
int threads_for(const lowering::ParallelLoop& group, const std::vector<Buffer>& buffers,
                const Choices& choices);

// `parts` is what parts_for gave for it, if its reduction was split.
Mapping map_rows(const lowering::ParallelLoop& group, const std::vector<Buffer>& buffers,
                 int threads, int64_t parts, const Choices& choices);

// Keeps on chip what the stages of a group pass to each other, or read again. `users` counts the
// groups that use each buffer; one that need not be in global memory becomes Local.
void keep_on_chip(lowering::ParallelLoop& group, Mapping& mapping, std::vector<Buffer>& buffers,
                  const std::vector<int>& users, int threads);

}  // namespace fusewright::cuda
