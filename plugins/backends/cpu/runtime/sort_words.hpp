// Sorts one line of 32-bit ranks, or selects its first few, in time linear in its length.
//
// To select k, the line is dealt into about 2k piles. The k-th lowest of their minima is a bound
// that at least k elements meet, and seldom many more. Only those are sorted.
#pragma once

#include <cstdint>

namespace fusewright::cpu {

class WordSorter {
public:
  static constexpr int64_t bytes_per_element = 2 * sizeof(uint64_t) + sizeof(uint32_t);

  WordSorter(void* scratch, int64_t length);

  // To be filled before `first`. A lower rank comes earlier.
  uint32_t* ranks() const { return ranks_; }
  // Fills them from float32 elements: NaN is the largest, and the two zeros are equal.
  void rank_floats(const void* floats, bool descending) const;
  // The first `count` in order, each with its position in its low half. Ties keep their order.
  const uint64_t* first(int64_t count) const;

private:
  uint32_t bound_for(int64_t count) const;

  int64_t length_;
  uint64_t* entries_;
  uint64_t* spare_;
  uint32_t* ranks_;
};

}  // namespace fusewright::cpu
