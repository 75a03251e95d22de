// Rectangular parts of tensors, and copies between them.
#pragma once

#include <cstddef>
#include <fusewright/types.hpp>

namespace fusewright::ascend {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
Ints dense_strides(const Shape& shape);
// Steps through `shape` in row-major order; false after the last position.
bool advance(Ints& position, const Shape& shape);

struct Box {
  Ints start;
  Shape size;

  static Box whole(const Shape& shape) { return {Ints(shape.size()), shape}; }
  int64_t elements() const { return element_count(size); }
  int64_t end(size_t axis) const { return start[axis] + size[axis]; }
  void set(size_t axis, int64_t first, int64_t count) {
    start[axis] = first;
    size[axis] = count;
  }
  // Grows to the smallest box that also holds `other`.
  void include(const Box& other);
  bool operator==(const Box&) const = default;
};

// Where a value's elements lie, by their coordinates in the whole value.
struct Layout {
  int64_t offset = 0;
  Ints strides;

  // For a dense block that holds only `box`.
  static Layout of(const Box& box);
  int64_t at(const Ints& position) const;
};

struct View {
  std::byte* data = nullptr;
  int64_t width = 0;
  Layout layout;

  static View of(const Tensor& tile, const Box& box) {
    return {tile.data<std::byte>(), bytes_of(tile.dtype()), Layout::of(box)};
  }
};

void copy_box(const Box& box, const View& from, const View& to);

}  // namespace fusewright::ascend
