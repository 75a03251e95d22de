// Blocks of memory that have been freed, kept for the next results of about their size.
#pragma once

#include <cstdint>

namespace fusewright::core {

// Smaller blocks come from malloc's own lists, which keep their pages.
inline constexpr int64_t kSmallestRecycledBytes = int64_t{32} << 10;

// The size of the block that serves so many bytes: at most an eighth more.
int64_t recycled_size(int64_t bytes);
// Null if none of that size is kept.
void* take_recycled(int64_t size);
// Takes over a block from posix_memalign, and frees what there is no room for.
void recycle(void* block, int64_t size);

}  // namespace fusewright::core
