#include "ir/recycling.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "ir/tensor_link.hpp"

namespace fusewright::core {
namespace {

// Enough for the keys and values of a small language model, or for one prompt's logits.
constexpr int64_t kMostKeptBytes = int64_t{64} << 20;
constexpr size_t kMostKeptBlocks = 256;

struct Shelf {
  struct Block {
    void* data;
    int64_t size;
  };

  void free_oldest() {
    std::free(blocks.front().data);
    bytes -= blocks.front().size;
    blocks.erase(blocks.begin());
  }

  // Only ever tried, so that no thread waits here, and a child of fork cannot hang.
  std::mutex mutex;
  std::vector<Block> blocks;  // The oldest first.
  int64_t bytes = 0;
  // One block beyond the limit is kept too, while requests keep asking for just its size. Until the
  // second of them it has no data.
  Block large{};
};

// Never destroyed, since a tensor in static storage may outlive it otherwise.
Shelf& shelf() {
  static auto* const one = new Shelf;
  return *one;
}

}  // namespace

int64_t recycled_size(int64_t bytes) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes))) / 8;
  return bytes > kMostKeptBytes ? bytes : (bytes + step - 1) / step * step;
}

void* take_recycled(int64_t size) {
  const std::unique_lock lock(shelf().mutex, std::try_to_lock);
  if (!lock) return nullptr;
  if (size > kMostKeptBytes) {
    void* data = std::exchange(shelf().large.data, nullptr);
    if (shelf().large.size == size) return data;
    std::free(data);
    return nullptr;
  }
  auto& blocks = shelf().blocks;
  const auto newest = std::ranges::find(blocks.rbegin(), blocks.rend(), size, &Shelf::Block::size);
  if (newest == blocks.rend()) return nullptr;
  void* data = newest->data;
  shelf().bytes -= size;
  blocks.erase(std::next(newest).base());
  return data;
}

void recycle(void* block, int64_t size) {
  const std::unique_lock lock(shelf().mutex, std::try_to_lock);
  if (!lock) return std::free(block);
  if (size > kMostKeptBytes) {
    if (std::exchange(shelf().large.size, size) != size) std::free(std::exchange(block, nullptr));
    return std::free(std::exchange(shelf().large.data, block));
  }
  while (shelf().bytes + size > kMostKeptBytes || shelf().blocks.size() == kMostKeptBlocks)
    shelf().free_oldest();
  shelf().blocks.push_back({block, size});
  shelf().bytes += size;
}

void drop_recycled_memory() {
  const std::unique_lock lock(shelf().mutex, std::try_to_lock);
  if (!lock) return;
  while (!shelf().blocks.empty()) shelf().free_oldest();
  std::free(std::exchange(shelf().large, {}).data);
}

}  // namespace fusewright::core
