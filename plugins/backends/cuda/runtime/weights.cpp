#include "runtime/weights.hpp"

#include <algorithm>

namespace fusewright::cuda {
namespace {

// So many columns are gathered together, since they are often neighbours in the source.
constexpr size_t columns_together = 16;

template <class Word>
void gather(const Packing& packing, Word* to) {
  const size_t depth = packing.depths.size();
  for (const int64_t batch : packing.batches) {
    const Word* from = packing.source.data<Word>() + batch;
    for (size_t first = 0; first < packing.columns.size(); first += columns_together) {
      const size_t end = std::min(first + columns_together, packing.columns.size());
      for (size_t k = 0; k < depth; ++k) {
        for (size_t n = first; n < end; ++n)
          to[n * depth + k] = from[packing.columns[n] + packing.depths[k]];
      }
    }
    to += packing.columns.size() * depth;
  }
}

Tensor gathered(const Packing& packing) {
  const Tensor all(
      Type{packing.source.dtype(),
           {std::ssize(packing.batches), std::ssize(packing.columns), std::ssize(packing.depths)}});
  switch (bytes_of(all.dtype())) {
    case 1: gather(packing, all.data<uint8_t>()); break;
    case 2: gather(packing, all.data<uint16_t>()); break;
    case 4: gather(packing, all.data<uint32_t>()); break;
    default: gather(packing, all.data<uint64_t>());
  }
  return all;
}

}  // namespace

Tensor contents_of(const Packing& packing) {
  return packing.batches.empty() ? packing.source : gathered(packing);
}

Memory Weights::packed(const Packing& packing) {
  const std::lock_guard lock(mutex_);
  std::weak_ptr<char>& known = known_[{packing.source.id(), packing.source.dtype(), packing.batches,
                                       packing.columns, packing.depths}];
  Memory memory = known.lock();
  if (memory != nullptr) return memory;
  const Tensor contents = contents_of(packing);
  known = memory = device_->allocate(contents.bytes(), contents.data());
  packing.source.evict();
  if (known_.size() > 2 * swept_size_) {
    std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
    swept_size_ = known_.size();
  }
  return memory;
}

}  // namespace fusewright::cuda
