#include "saved/blocks.hpp"

#include <bit>

namespace fusewright::core {

BlockRef Blocks::of(const Tensor& tensor) {
  const std::lock_guard lock(mutex_);
  const std::string_view bytes = bytes_in_place(tensor);
  if (BlockRef known = by_address_[{bytes.data(), bytes.size()}].lock()) return known;
  const Digest digest = digest_of(tensor);
  if (BlockRef known = by_digest_[digest].lock()) return known;
  return add(digest, tensor.view({DType::UInt8, {tensor.bytes()}}));
}

BlockRef Blocks::find_or(const Digest& digest, const std::function<Tensor()>& load) {
  const std::lock_guard lock(mutex_);
  BlockRef known = by_digest_[digest].lock();
  if (known && reinterpret_cast<uintptr_t>(known->bytes.data()) % kBlockAlignment == 0)
    return known;
  return add(digest, load());
}

BlockRef Blocks::add(const Digest& digest, const Tensor& bytes) {
  if (std::has_single_bit(by_address_.size())) {
    const auto is_gone = [](const auto& entry) { return entry.second.expired(); };
    std::erase_if(by_digest_, is_gone);
    std::erase_if(by_address_, is_gone);
  }
  auto block = std::make_shared<const Block>(Block{digest, bytes});
  by_digest_[digest] = by_address_[{bytes.data<char>(), bytes.bytes()}] = block;
  return block;
}

}  // namespace fusewright::core
