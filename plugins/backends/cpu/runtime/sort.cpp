#include "runtime/sort.hpp"

#include <algorithm>
#include <cstring>

namespace fusewright::cpu {
namespace {

// With the position in it, no two entries are equal, so any sort is stable.
using Entry = std::pair<uint64_t, int64_t>;

int fraction_bits(DType dtype) {
  if (is_half(dtype)) return dtype == DType::Float16 ? 10 : 7;
  return dtype == DType::Float32 ? 23 : 52;
}

// A number that is ordered as the element is.
uint64_t rank_of(uint64_t bits, DType dtype, uint64_t sign) {
  if (!is_float(dtype)) return is_signed(dtype) ? bits ^ sign : bits;
  const uint64_t magnitude = bits & (sign - 1);
  const uint64_t infinity = sign - (uint64_t{1} << fraction_bits(dtype));
  if (magnitude > infinity) return UINT64_MAX;
  return (bits & sign) != 0 ? sign - magnitude : sign + magnitude;
}

template <class Bits>
void sort_line(const Sort& sort, DType dtype, void* const* buffers, Entry* entries, int64_t start,
               int64_t length, int64_t inner) {
  const Bits* keys = static_cast<const Bits*>(buffers[sort.keys]) + start;
  const uint64_t flip = sort.descending ? UINT64_MAX : 0;
  constexpr uint64_t sign = uint64_t{1} << (8 * sizeof(Bits) - 1);
  for (int64_t i = 0; i < length; ++i) {
    entries[i] = {rank_of(keys[i * inner], dtype, sign) ^ flip, i};
  }
  std::sort(entries, entries + length);
  Bits* values = static_cast<Bits*>(buffers[sort.values]) + start;
  int64_t* positions = static_cast<int64_t*>(buffers[sort.positions]) + start;
  for (int64_t i = 0; i < length; ++i) {
    values[i * inner] = keys[entries[i].second * inner];
    positions[i * inner] = entries[i].second;
  }
}

}  // namespace

Extent sort_scratch_bytes(const Sort& sort) {
  return sort.length * static_cast<int64_t>(sizeof(Entry));
}

void sort_lines(const Sort& sort, DType dtype, void* const* buffers, void* scratch,
                std::span<const int64_t> symbols, int64_t chunk, int64_t chunks) {
  const int64_t length = sort.length.at(symbols);
  const int64_t inner = sort.inner.at(symbols);
  const int64_t lines = sort.outer.at(symbols) * inner;
  const int64_t bytes = bytes_of(dtype);
  const auto narrow = bytes == 1 ? sort_line<uint8_t> : sort_line<uint16_t>;
  const auto wide = bytes == 4 ? sort_line<uint32_t> : sort_line<uint64_t>;
  for (int64_t line = chunk * lines / chunks; line < (chunk + 1) * lines / chunks; ++line) {
    const int64_t start = line / inner * inner * length + line % inner;
    (bytes <= 2 ? narrow : wide)(sort, dtype, buffers, static_cast<Entry*>(scratch), start, length,
                                 inner);
  }
}

}  // namespace fusewright::cpu
