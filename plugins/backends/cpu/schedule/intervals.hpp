// The range that an integer value keeps to, as far as its producers show.
#pragma once

#include <algorithm>
#include <fusewright/graph.hpp>

namespace fusewright::cpu {

struct Interval {
  double low;
  double high;

  double size() const { return std::max(-low, high); }
  bool lies_in(const Interval& other) const { return low >= other.low && high <= other.high; }
};

Interval interval_of(DType dtype);
Interval interval_of(Value value, int nesting = 0);

// A plain view, or a Window.
bool is_view(Node node);
Value behind_views(Value value);

}  // namespace fusewright::cpu
