// The two ways in which GroupQueryAttention makes its cache smaller.
#pragma once

#include "microsoft/families.hpp"

namespace fusewright::onnx {

// How rows are stored: as they are, as int8, or as two codes of 4 bits to a byte.
class CacheCodes {
public:
  CacheCodes(Call& call, const char* attribute, size_t scale_input, Value rows);

  Value encoded(Value rows) const;
  Value decoded(Value stored) const;

private:
  DType dtype_;
  int64_t bits_;
  Value scale_;  // Null if rows are stored as they are.
};

// A cache of fixed size, whose first rows are the latest tokens, in order. When it is full, all but
// the last `window` make room. `starts` and `lengths` are each sequence's before and after the
// step.
class WindowCache {
public:
  WindowCache(Extent capacity, int64_t window, Value starts, Value lengths, Extent count);

  // All rows of the past, and then the new ones.
  Value joined(Value past, Value rows) const;
  // The position of each of those, as [batch, 1, 1, rows]. An unused row lies after every query.
  Value positions() const;
  // The columns of a bias that belong to those rows.
  Value columns_of(Value bias) const;
  // The present: the rows of `joined` that stay.
  Value kept(Value both) const;

private:
  // The position of the first row, for sequences of those lengths.
  Value oldest(Value lengths) const;

  Extent capacity_, count_;
  int64_t window_;
  Value starts_, lengths_;  // [batch, 1]
  Value past_positions_;    // [batch, capacity]
};

}  // namespace fusewright::onnx
