// Weights by their contents, so that a file and a process each hold one copy.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "saved/digest.hpp"

namespace fusewright::core {

inline constexpr int64_t kBlockAlignment = 64;

struct Block {
  Digest digest;
  Tensor bytes;  // Of uint8.
};

using BlockRef = std::shared_ptr<const Block>;

// Knows the blocks that someone else keeps alive. Thread-safe.
class Blocks {
public:
  // The block that has the tensor's contents, which may lie elsewhere in memory.
  BlockRef of(const Tensor& tensor);
  // The block of that digest, if one is alive and aligned; and otherwise what `load` gives.
  BlockRef find_or(const Digest& digest, const std::function<Tensor()>& load);

private:
  BlockRef add(const Digest& digest, const Tensor& bytes);

  std::mutex mutex_;
  std::map<Digest, std::weak_ptr<const Block>> by_digest_;
  // A block keeps its memory alive, so while it exists its address means nothing else.
  std::map<std::pair<const char*, size_t>, std::weak_ptr<const Block>> by_address_;
};

}  // namespace fusewright::core
