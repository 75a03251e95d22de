// A list of small integers that tells in O(1) which of two comes first (Dietz and Sleator, 1987).
#pragma once

#include <cstdint>
#include <vector>

namespace fusewright::core {

// Items carry rising labels on a circle that starts at a sentinel. An insertion that finds no gap
// spreads out the next few labels, at an amortised cost of O(log n).
class OrderList {
public:
  // The list 0, 1, ..., count - 1.
  explicit OrderList(uint32_t count) : items_(count + 1), sentinel_(count) {
    const uint32_t size = count + 1;
    for (uint32_t i = 0; i < size; ++i)
      items_[i] = {UINT64_MAX / size * i, (i + count) % size, (i + 1) % size};
  }

  // Rises along the list. It is good until the next insertion.
  uint64_t rank(uint32_t item) const { return items_[item].label - items_[sentinel_].label; }
  uint32_t previous(uint32_t item) const { return items_[item].previous; }

  void erase(uint32_t item) {
    const Item gone = items_[item];
    items_[gone.previous].next = gone.next;
    items_[gone.next].previous = gone.previous;
  }

  // `item` must not be in the list.
  void insert_after(uint32_t anchor, uint32_t item) {
    make_gap_after(anchor);
    const uint32_t next = items_[anchor].next;
    items_[item] = {items_[anchor].label + distance(anchor, next) / 2, anchor, next};
    items_[anchor].next = item;
    items_[next].previous = item;
  }

private:
  struct Item {
    uint64_t label;
    uint32_t previous;
    uint32_t next;
  };

  uint64_t distance(uint32_t from, uint32_t to) const {
    return from == to ? UINT64_MAX : items_[to].label - items_[from].label;
  }

  void make_gap_after(uint32_t anchor) {
    uint64_t count = 1;
    uint32_t end = items_[anchor].next;
    for (; distance(anchor, end) <= count * count; ++count) end = items_[end].next;
    const uint64_t step = distance(anchor, end) / count;
    uint64_t label = items_[anchor].label;
    for (uint32_t item = items_[anchor].next; item != end; item = items_[item].next)
      items_[item].label = label += step;
  }

  std::vector<Item> items_;
  uint32_t sentinel_;
};

}  // namespace fusewright::core
