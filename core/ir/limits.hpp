// The limits of docs/limits.md.
#pragma once

#include <fusewright/types.hpp>

namespace fusewright::core {

inline constexpr size_t kMaxRank = 32;
// Leaves room to count the bytes of the widest element, and to add a few extents, in 64 bits.
inline constexpr int64_t kMaxElements = int64_t{1} << 56;
inline constexpr size_t kMaxNodes = 10'000'000;
inline constexpr int kMaxBodyNesting = 16;
inline constexpr int kMaxRecipeNesting = 64;
// One number in a text may not ask for more than this many copies of itself.
inline constexpr int64_t kMaxFilledElements = int64_t{1} << 24;

// Throws unless the element type is known and the shape is within the limits.
void check_type(fw_type type);

// What all allocated tensors together may take, in bytes.
int64_t memory_limit();

}  // namespace fusewright::core
