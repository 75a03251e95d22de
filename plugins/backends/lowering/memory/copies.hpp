// A Scatter first copies its base, and an update of a slice copies all around the slice. Where the
// result takes over the memory of the original, those stages change nothing, and may be skipped.
#pragma once

#include "lowering/ir/stage.hpp"

namespace fusewright::lowering {

struct PlainCopy {
  BufferId from = none;
  BufferId to = none;
  bool operator==(const PlainCopy&) const = default;
};

// The two buffers, if the stage only copies elements of one to the same offsets of the other.
std::optional<PlainCopy> plain_copy(const Stage& stage);

}  // namespace fusewright::lowering
