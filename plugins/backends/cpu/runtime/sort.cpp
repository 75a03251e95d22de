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
void sort_line(const lowering::Sort& sorting, DType dtype, void* const* buffers, Entry* entries,
               int64_t start) {
  const Bits* keys = static_cast<const Bits*>(buffers[sorting.keys]) + start;
  const uint64_t flip = sorting.descending ? UINT64_MAX : 0;
  constexpr uint64_t sign = uint64_t{1} << (8 * sizeof(Bits) - 1);
  for (int64_t i = 0; i < sorting.length; ++i) {
    entries[i] = {rank_of(keys[i * sorting.inner], dtype, sign) ^ flip, i};
  }
  std::sort(entries, entries + sorting.length);
  Bits* values = static_cast<Bits*>(buffers[sorting.values]) + start;
  int64_t* positions = static_cast<int64_t*>(buffers[sorting.positions]) + start;
  for (int64_t i = 0; i < sorting.length; ++i) {
    values[i * sorting.inner] = keys[entries[i].second * sorting.inner];
    positions[i * sorting.inner] = entries[i].second;
  }
}

}  // namespace

int64_t sort_scratch_bytes(const lowering::Sort& sorting) {
  return sorting.length * static_cast<int64_t>(sizeof(Entry));
}

void sort_lines(const lowering::Sort& sorting, DType dtype, void* const* buffers, void* scratch,
                int64_t first, int64_t end) {
  const int64_t bytes = bytes_of(dtype);
  const auto narrow = bytes == 1 ? sort_line<uint8_t> : sort_line<uint16_t>;
  const auto wide = bytes == 4 ? sort_line<uint32_t> : sort_line<uint64_t>;
  for (int64_t line = first; line < end; ++line) {
    const int64_t start =
        line / sorting.inner * sorting.inner * sorting.length + line % sorting.inner;
    (bytes <= 2 ? narrow : wide)(sorting, dtype, buffers, static_cast<Entry*>(scratch), start);
  }
}

}  // namespace fusewright::cpu
