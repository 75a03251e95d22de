#include "runtime/sort.hpp"

#include <algorithm>

#include "runtime/sort_words.hpp"

namespace fusewright::cpu {
namespace {

// With the position in it, no two entries are equal, so any sort is stable.
using Entry = std::pair<uint64_t, int64_t>;

struct Line {
  int64_t start;         // Among the keys.
  int64_t result_start;  // Among the results.
  int64_t length;
  int64_t kept;
  int64_t inner;
};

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
void sort_line(const Sort& sort, DType dtype, void* const* buffers, void* scratch, Line line) {
  const Bits* keys = static_cast<const Bits*>(buffers[sort.keys]) + line.start;
  Bits* values = static_cast<Bits*>(buffers[sort.values]) + line.result_start;
  int64_t* positions = static_cast<int64_t*>(buffers[sort.positions]) + line.result_start;
  const auto rank = [&](int64_t i) {
    constexpr uint64_t sign = uint64_t{1} << (8 * sizeof(Bits) - 1);
    return rank_of(keys[i * line.inner], dtype, sign) ^ (sort.descending ? UINT64_MAX : 0);
  };
  const auto keep = [&](int64_t i, int64_t position) {
    values[i * line.inner] = keys[position * line.inner];
    positions[i * line.inner] = position;
  };

  if (sizeof(Bits) <= sizeof(uint32_t) && line.length <= UINT32_MAX) {
    const WordSorter sorter(scratch, line.length);
    if (dtype == DType::Float32 && line.inner == 1) {
      sorter.rank_floats(keys, sort.descending);
    } else {
      for (int64_t i = 0; i < line.length; ++i) sorter.ranks()[i] = static_cast<uint32_t>(rank(i));
    }
    const uint64_t* order = sorter.first(line.kept);
    for (int64_t i = 0; i < line.kept; ++i) keep(i, static_cast<uint32_t>(order[i]));
    return;
  }
  auto* entries = static_cast<Entry*>(scratch);
  for (int64_t i = 0; i < line.length; ++i) entries[i] = {rank(i), i};
  std::nth_element(entries, entries + line.kept, entries + line.length);
  std::sort(entries, entries + line.kept);
  for (int64_t i = 0; i < line.kept; ++i) keep(i, entries[i].second);
}

}  // namespace

Extent sort_scratch_bytes(const Sort& sort) {
  static_assert(WordSorter::bytes_per_element >= sizeof(Entry));
  return sort.length * WordSorter::bytes_per_element;
}

void sort_lines(const Sort& sort, DType dtype, void* const* buffers, void* scratch,
                std::span<const int64_t> symbols, int64_t chunk, int64_t chunks) {
  const int64_t length = sort.length.at(symbols);
  const int64_t kept = sort.kept.at(symbols);
  const int64_t inner = sort.inner.at(symbols);
  const int64_t lines = sort.outer.at(symbols) * inner;
  const int64_t bytes = bytes_of(dtype);
  const auto narrow = bytes == 1 ? sort_line<uint8_t> : sort_line<uint16_t>;
  const auto wide = bytes == 4 ? sort_line<uint32_t> : sort_line<uint64_t>;
  for (int64_t line = chunk * lines / chunks; line < (chunk + 1) * lines / chunks; ++line) {
    const int64_t across = line % inner;
    const int64_t before = line - across;
    (bytes <= 2 ? narrow : wide)(
        sort, dtype, buffers, scratch,
        {before * length + across, before * kept + across, length, kept, inner});
  }
}

}  // namespace fusewright::cpu
