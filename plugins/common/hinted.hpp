// A value's size in the request that is being compiled. It pins nothing, so it may steer a choice
// among right results, and never decide what is right.
#pragma once

#include <fusewright/graph.hpp>

namespace fusewright {

inline int64_t hinted_elements(Value value) {
  uint64_t count = 1;  // Unsigned, since the extents before a zero may overflow.
  for (const Extent extent : value.extents()) count *= static_cast<uint64_t>(extent.hint());
  return static_cast<int64_t>(count);
}

inline int64_t hinted_bytes(Value value) {
  return hinted_elements(value) * bytes_of(value.dtype());
}

}  // namespace fusewright
