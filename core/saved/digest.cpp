#include "saved/digest.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace fusewright::core {
namespace {

constexpr size_t kPieceBytes = size_t{8} << 20;

}  // namespace

Digest digest_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

Digest digest_of_pieces(const std::function<std::string_view()>& next) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  for (std::string_view piece = next(); !piece.empty(); piece = next())
    XXH3_128bits_update(&state, piece.data(), piece.size());
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return {hash.low64, hash.high64};
}

Digest digest_of(std::string_view bytes, const std::function<void(std::string_view)>& release) {
  std::string_view piece;
  return digest_of_pieces([&] {
    if (!piece.empty()) release(piece);
    piece = bytes.substr(0, kPieceBytes);
    bytes.remove_prefix(piece.size());
    return piece;
  });
}

Digest digest_of(const Tensor& tensor) {
  return digest_of(bytes_in_place(tensor), [&](std::string_view) { tensor.evict(); });
}

std::string hex_of(const Digest& digest) {
  std::string digits;
  for (const uint64_t half : digest) {
    for (int shift = 60; shift >= 0; shift -= 4) digits += "0123456789abcdef"[half >> shift & 15];
  }
  return digits;
}

}  // namespace fusewright::core
