// Places buffers in one block of memory, so that those alive at the same time never overlap.
#pragma once

#include <cstdint>
#include <vector>

namespace fusewright::lowering {

struct Lifetime {
  int64_t bytes;
  // The first and the last step that use it.
  int64_t first;
  int64_t last;
};

struct MemoryPlan {
  std::vector<int64_t> offsets;  // Multiples of the alignment.
  int64_t bytes = 0;
};

MemoryPlan plan_memory(const std::vector<Lifetime>& lifetimes, int64_t alignment);

}  // namespace fusewright::lowering
