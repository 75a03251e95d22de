#include "primitives/strided.hpp"

#include <algorithm>
#include <cstring>

namespace fusewright::core {
namespace {

// A row that is read with a stride is copied in pieces this long, a piece of every row in turn, so
// that the cache lines that one row touches are still there for the next.
constexpr int64_t kStridedPiece = 64;

template <int64_t Width>
void copy_elements(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                   int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(to + i * to_stride * Width, from + i * from_stride * Width, Width);
}

void copy_row(int64_t width, const std::byte* from, int64_t from_stride, std::byte* to,
              int64_t to_stride, int64_t count) {
  if (from_stride == 1 && to_stride == 1) {
    std::memcpy(to, from, count * width);
    return;
  }
  switch (width) {
    case 1: return copy_elements<1>(from, from_stride, to, to_stride, count);
    case 2: return copy_elements<2>(from, from_stride, to, to_stride, count);
    case 4: return copy_elements<4>(from, from_stride, to, to_stride, count);
    case 8: return copy_elements<8>(from, from_stride, to, to_stride, count);
    default: return copy_elements<16>(from, from_stride, to, to_stride, count);
  }
}

}  // namespace

Ints dense_strides(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Ints broadcast_strides(const Shape& shape, size_t rank) {
  Ints strides = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

int64_t extent_product(const Shape& shape, int64_t first, int64_t end) {
  return element_count(std::span(shape).subspan(first, end - first));
}

RowWalk::RowWalk(const Shape& shape, const std::vector<Ints>& strides)
    : shape_{1}, strides_(strides.size(), Ints{0}), offsets_(strides.size()) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    bool merges = true;
    for (size_t t = 0; t < strides.size() && shape_.back() > 1; ++t)
      merges = merges && strides_[t].back() == strides[t][axis] * shape[axis];
    if (!merges) shape_.push_back(1);
    shape_.back() *= shape[axis];
    for (size_t t = 0; t < strides.size(); ++t) {
      strides_[t].resize(shape_.size());
      strides_[t].back() = strides[t][axis];
    }
  }
  index_.resize(shape_.size());
}

bool RowWalk::next_row() {
  for (size_t axis = shape_.size() - 1; axis-- > 0;) {
    const bool wraps = index_[axis] + 1 == shape_[axis];
    const int64_t steps = wraps ? -index_[axis] : 1;
    index_[axis] += steps;
    for (size_t t = 0; t < offsets_.size(); ++t) offsets_[t] += steps * strides_[t][axis];
    if (!wraps) return true;
  }
  return false;
}

void copy_strided(const Shape& shape, const StridedView& from, const StridedView& to) {
  if (element_count(shape) == 0) return;
  const Elements source(from.tensor);
  const Elements target(to.tensor);
  RowWalk walk(shape, {from.strides, to.strides});
  const int64_t length = walk.row_length();
  const int64_t from_stride = walk.row_stride(0);
  const int64_t to_stride = walk.row_stride(1);
  const int64_t piece = std::abs(from_stride) > 1 ? kStridedPiece : length;
  for (int64_t start = 0; start < length; start += piece) {
    do {
      copy_row(source.width(), source.at(from.offset + walk.offset(0) + start * from_stride),
               from_stride, target.at(to.offset + walk.offset(1) + start * to_stride), to_stride,
               std::min(piece, length - start));
    } while (walk.next_row());
  }
}

Tensor gather_strided(const Shape& shape, const StridedView& from) {
  Tensor result(Type{from.tensor.dtype(), shape});
  copy_strided(shape, from, {result, 0, dense_strides(shape)});
  return result;
}

Tensor transposed_tensor(const Tensor& x, const Ints& perm) {
  const Shape before = x.shape();
  const Ints strides = dense_strides(before);
  Shape shape;
  StridedView view{x, 0, {}};
  Ints long_axes;
  for (const int64_t axis : perm) {
    shape.push_back(before[axis]);
    view.strides.push_back(strides[axis]);
    if (before[axis] != 1) long_axes.push_back(axis);
  }
  if (std::ranges::is_sorted(long_axes)) return x.view({x.dtype(), shape});
  return gather_strided(shape, view);
}

int64_t checked_index(const Elements& indices, int64_t position, int64_t extent) {
  const Lane index = indices.get(position);
  const bool has_sign = is_signed(indices.dtype());
  const int64_t counted = has_sign && index.i < 0 ? index.i + extent : index.i;
  if (counted < 0 || counted >= extent) {
    fail("index ", has_sign ? text(index.i) : text(index.u), " is out of range for an axis of ",
         extent, " elements");
  }
  return counted;
}

}  // namespace fusewright::core
