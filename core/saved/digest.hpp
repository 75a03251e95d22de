// Checksums, which also stand for contents in keys. They catch accidents, not attacks.
#pragma once

#include <functional>
#include <fusewright/types.hpp>

namespace fusewright::core {

// XXH3 with 128 bits, the low half first.
using Digest = std::array<uint64_t, 2>;

Digest digest_of(std::string_view bytes);
// Of what `next` gives, until that is empty.
Digest digest_of_pieces(const std::function<std::string_view()>& next);
// `release` is called after each large piece, so that a mapped table need never be resident whole.
Digest digest_of(std::string_view bytes, const std::function<void(std::string_view)>& release);
Digest digest_of(const Tensor& tensor);

std::string hex_of(const Digest& digest);

// As bytes, a mapped tensor needs no aligned copy.
inline std::string_view bytes_in_place(const Tensor& tensor) {
  return {tensor.view({DType::UInt8, {tensor.bytes()}}).data<char>(),
          static_cast<size_t>(tensor.bytes())};
}

}  // namespace fusewright::core
