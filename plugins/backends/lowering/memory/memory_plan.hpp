// Places buffers in one block of memory, so that those alive at the same time never overlap.
//
// The order is planned once, by best fit at typical sizes. What is kept is which buffer lies
// directly above which. At any other size, each then lies as low as the ends of those below it
// allow, which takes one pass over them.
#pragma once

#include "lowering/ir/extents.hpp"

namespace fusewright::lowering {

struct Lifetime {
  Extent bytes;
  // The first and the last step that use it.
  int64_t first;
  int64_t last;
};

class MemoryPlan {
public:
  struct Block {
    size_t buffer;
    Extent bytes;
    std::vector<size_t> above{};  // Buffers.
  };

  MemoryPlan() = default;
  MemoryPlan(const std::vector<Lifetime>& lifetimes, int64_t alignment);
  // From the parts of one that was saved.
  static MemoryPlan stacked(std::vector<Block> blocks, int64_t alignment) {
    MemoryPlan plan;
    plan.blocks_ = std::move(blocks);
    plan.alignment_ = alignment;
    return plan;
  }

  const std::vector<Block>& blocks() const { return blocks_; }
  int64_t alignment() const { return alignment_; }
  size_t size() const { return blocks_.size(); }
  // Gives each buffer an aligned offset, and returns the bytes in all. It allocates nothing.
  int64_t lay_out(std::span<const int64_t> symbols, std::span<int64_t> offsets) const;
  // In the request that was compiled.
  int64_t hinted_bytes() const;

private:
  template <class Size>
  int64_t stack(std::span<int64_t> offsets, const Size& size) const;

  std::vector<Block> blocks_;  // From the bottom up.
  int64_t alignment_ = 1;
};

}  // namespace fusewright::lowering
