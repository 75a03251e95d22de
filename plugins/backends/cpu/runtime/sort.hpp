// The library routine behind Sort.
#pragma once

#include "schedule/kernel.hpp"

namespace fusewright::cpu {

Extent sort_scratch_bytes(const Sort& sort);

// Sorts one of `chunks` equal shares of the lines.
void sort_lines(const Sort& sort, DType dtype, void* const* buffers, void* scratch,
                std::span<const int64_t> symbols, int64_t chunk, int64_t chunks);

}  // namespace fusewright::cpu
