#include "runtime/sort_words.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

// The loops below are written for the compiler to vectorise, as widely as the processor allows.
#if defined(__x86_64__)
#define FUSEWRIGHT_VECTORISED [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define FUSEWRIGHT_VECTORISED
#endif

namespace fusewright::cpu {
namespace {

constexpr int64_t block = 32;
// Up to this many, comparing each with all others beats a sort that branches.
constexpr int64_t max_counted = 128;
constexpr int radix_bits = 8;

uint64_t entry_of(uint32_t rank, int64_t position) {
  return uint64_t{rank} << 32 | static_cast<uint64_t>(position);
}

FUSEWRIGHT_VECTORISED void rank_all(const char* __restrict floats, uint32_t* __restrict ranks,
                                    int64_t length, uint32_t flip) {
  constexpr uint32_t sign = 0x80000000;
  constexpr uint32_t infinity = 0x7F800000;
  for (int64_t i = 0; i < length; ++i) {
    uint32_t bits = 0;
    std::memcpy(&bits, floats + i * sizeof(bits), sizeof(bits));
    const uint32_t magnitude = bits & ~sign;
    const uint32_t rank = bits >= sign ? sign - magnitude : sign + magnitude;
    ranks[i] = (magnitude > infinity ? UINT32_MAX : rank) ^ flip;
  }
}

// Element i goes to pile i % piles. The last incomplete round is left out.
FUSEWRIGHT_VECTORISED void find_minima(const uint32_t* ranks, int64_t length, int64_t piles,
                                       uint64_t* minima) {
  for (int64_t first = 0; first < piles; first += block) {
    std::array<uint32_t, block> least;
    least.fill(UINT32_MAX);
    for (int64_t round = 0; round + piles <= length; round += piles) {
      const uint32_t* dealt = ranks + round + first;
#pragma GCC unroll 1
      for (int64_t i = 0; i < block; ++i) {
        // On references, GCC makes this a branch and a store.
        const uint32_t rank = dealt[i];
        const uint32_t before = least[i];
        least[i] = rank < before ? rank : before;
      }
    }
    for (int64_t i = 0; i < block; ++i) minima[first + i] = entry_of(least[i], first + i);
  }
}

// Gives the number of entries, which are in the order of their positions.
FUSEWRIGHT_VECTORISED int64_t collect(const uint32_t* ranks, int64_t length, uint32_t bound,
                                      uint64_t* entries) {
  int64_t count = 0;
  int64_t first = 0;
  for (; first + block <= length; first += block) {
    uint32_t found = 0;
#pragma GCC unroll 1
    for (uint32_t i = 0; i < block; ++i) found |= (ranks[first + i] <= bound ? 1U : 0U) << i;
    for (; found != 0; found &= found - 1) {
      const int64_t position = first + __builtin_ctz(found);
      entries[count++] = entry_of(ranks[position], position);
    }
  }
  for (; first < length; ++first) {
    entries[count] = entry_of(ranks[first], first);
    count += ranks[first] <= bound ? 1 : 0;
  }
  return count;
}

// No two entries are equal.
FUSEWRIGHT_VECTORISED void sort_by_counting(const uint64_t* __restrict entries, int64_t count,
                                            uint64_t* __restrict sorted) {
  for (int64_t i = 0; i < count; ++i) {
    int64_t below = 0;
    for (int64_t other = 0; other < count; ++other) below += entries[other] < entries[i] ? 1 : 0;
    sorted[below] = entries[i];
  }
}

// By the ranks alone, and stable. The result is in one of the two lists.
uint64_t* sort_by_digits(uint64_t* entries, int64_t count, uint64_t* spare) {
  constexpr int digits = 32 / radix_bits;
  const auto digit = [](uint64_t entry, int place) {
    return (entry >> (32 + place * radix_bits)) & ((1 << radix_bits) - 1);
  };
  std::array<std::array<uint32_t, 1 << radix_bits>, digits> starts{};
  for (int64_t i = 0; i < count; ++i) {
    for (int place = 0; place < digits; ++place) ++starts[place][digit(entries[i], place)];
  }
  for (int place = 0; place < digits; ++place) {
    auto& next = starts[place];
    if (next[digit(entries[0], place)] == count) continue;
    std::exclusive_scan(next.begin(), next.end(), next.begin(), uint32_t{0});
    for (int64_t i = 0; i < count; ++i) spare[next[digit(entries[i], place)]++] = entries[i];
    std::swap(entries, spare);
  }
  return entries;
}

const uint64_t* sorted(uint64_t* entries, int64_t count, uint64_t* spare) {
  if (count > max_counted) return sort_by_digits(entries, count, spare);
  sort_by_counting(entries, count, spare);
  return spare;
}

}  // namespace

WordSorter::WordSorter(void* scratch, int64_t length)
    : length_(length),
      entries_(static_cast<uint64_t*>(scratch)),
      spare_(entries_ + length),
      ranks_(reinterpret_cast<uint32_t*>(spare_ + length)) {}

void WordSorter::rank_floats(const void* floats, bool descending) const {
  rank_all(static_cast<const char*>(floats), ranks_, length_, descending ? UINT32_MAX : 0);
}

uint32_t WordSorter::bound_for(int64_t count) const {
  const int64_t piles = (3 * count / 2 / block + 1) * block;
  if (2 * piles > length_) return UINT32_MAX;
  find_minima(ranks_, length_, piles, entries_);
  return static_cast<uint32_t>(sorted(entries_, piles, spare_)[count - 1] >> 32);
}

const uint64_t* WordSorter::first(int64_t count) const {
  const uint32_t bound = bound_for(count);
  return sorted(entries_, collect(ranks_, length_, bound, entries_), spare_);
}

}  // namespace fusewright::cpu
