// The library routine behind Sort.
#pragma once

#include "schedule/kernel.hpp"

namespace fusewright::cpu {

int64_t sort_scratch_bytes(const lowering::Sort& sorting);

// Sorts the lines from `first` up to `end`, of which there are outer * inner.
void sort_lines(const lowering::Sort& sorting, DType dtype, void* const* buffers, void* scratch,
                int64_t first, int64_t end);

}  // namespace fusewright::cpu
