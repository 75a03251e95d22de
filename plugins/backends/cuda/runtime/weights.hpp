// Constants on the device. All programs of a model share one copy of each.
#pragma once

#include <mutex>

#include "runtime/device.hpp"

namespace fusewright::cuda {

Tensor contents_of(const Packing& packing);

class Weights {
public:
  explicit Weights(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  Memory as_it_is(const Tensor& constant) { return packed({constant}); }
  Memory packed(const Packing& packing);

private:
  using Key = std::tuple<uint64_t, DType, Ints, Ints, Ints>;

  std::shared_ptr<Device> device_;
  std::mutex mutex_;
  std::map<Key, std::weak_ptr<char>> known_;
  size_t swept_size_ = 0;
};

}  // namespace fusewright::cuda
