// Walking tensors by strides, which count elements.
#pragma once

#include "primitives/lanes.hpp"

namespace fusewright::core {

Ints dense_strides(const Shape& shape);
// The strides that read a dense tensor of `shape` as if it were broadcast to `rank` axes.
Ints broadcast_strides(const Shape& shape, size_t rank);
// The product of the extents of the axes from `first` up to `end`.
int64_t extent_product(const Shape& shape, int64_t first, int64_t end);

// Visits the rows of an index space in order, keeping an offset into each of several tensors.
// Axes are merged wherever all tensors allow it, so rows are as long as they can be.
class RowWalk {
public:
  // The space must not be empty.
  RowWalk(const Shape& shape, const std::vector<Ints>& strides);

  int64_t row_length() const { return shape_.back(); }
  int64_t row_stride(size_t tensor) const { return strides_[tensor].back(); }
  int64_t offset(size_t tensor) const { return offsets_[tensor]; }
  // False after the last row.
  bool next_row();

private:
  Shape shape_;
  std::vector<Ints> strides_;
  Ints index_;
  Ints offsets_;
};

struct StridedView {
  Tensor tensor;
  int64_t offset = 0;
  Ints strides;
};

// Copies the bits of each element of an index space.
void copy_strided(const Shape& shape, const StridedView& from, const StridedView& to);
// A dense copy.
Tensor gather_strided(const Shape& shape, const StridedView& from);
// It shares storage with `x` if no element moves.
Tensor transposed_tensor(const Tensor& x, const Ints& perm);

// An index of Gather or Scatter, counted from the start. Throws if it is out of range.
int64_t checked_index(const Elements& indices, int64_t position, int64_t extent);

}  // namespace fusewright::core
