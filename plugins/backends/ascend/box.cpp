#include "box.hpp"

#include <algorithm>
#include <cstring>

namespace fusewright::ascend {
namespace {

struct Run {
  int64_t count = 1;
  int64_t from = 1;
  int64_t to = 1;
};

template <int64_t Width>
void copy_spaced(const std::byte* from, std::byte* to, const Run& run) {
  for (int64_t i = 0; i < run.count; ++i)
    std::memcpy(to + i * run.to * Width, from + i * run.from * Width, Width);
}

void copy_run(const std::byte* from, std::byte* to, int64_t width, const Run& run) {
  if (run.from == 1 && run.to == 1) {
    std::memcpy(to, from, run.count * width);
    return;
  }
  switch (width) {
    case 1: return copy_spaced<1>(from, to, run);
    case 2: return copy_spaced<2>(from, to, run);
    case 4: return copy_spaced<4>(from, to, run);
    case 8: return copy_spaced<8>(from, to, run);
    default: return copy_spaced<16>(from, to, run);
  }
}

}  // namespace

Ints dense_strides(const Shape& shape) {
  Ints strides(shape.size(), 1);
  if (element_count(shape) == 0) return strides;
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

bool advance(Ints& position, const Shape& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++position[axis] < shape[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

void Box::include(const Box& other) {
  for (size_t axis = 0; axis < size.size(); ++axis) {
    const int64_t first = std::min(start[axis], other.start[axis]);
    set(axis, first, std::max(end(axis), other.end(axis)) - first);
  }
}

Layout Layout::of(const Box& box) {
  Layout layout{0, dense_strides(box.size)};
  layout.offset = -layout.at(box.start);
  return layout;
}

int64_t Layout::at(const Ints& position) const {
  int64_t sum = offset;
  for (size_t axis = 0; axis < position.size(); ++axis) sum += position[axis] * strides[axis];
  return sum;
}

void copy_box(const Box& box, const View& from, const View& to) {
  if (box.elements() == 0) return;
  // The last axes that are evenly spaced on both sides make one run.
  Run run;
  Shape outer = box.size;
  for (; !outer.empty(); outer.pop_back()) {
    const Run next{outer.back(), from.layout.strides[outer.size() - 1],
                   to.layout.strides[outer.size() - 1]};
    if (next.count == 1) continue;
    if (run.count == 1) {
      run = next;
    } else if (next.from == run.from * run.count && next.to == run.to * run.count) {
      run.count *= next.count;
    } else {
      break;
    }
  }
  const Layout source{from.layout.at(box.start), from.layout.strides};
  const Layout target{to.layout.at(box.start), to.layout.strides};
  Ints position(outer.size());
  do {
    copy_run(from.data + source.at(position) * from.width, to.data + target.at(position) * to.width,
             from.width, run);
  } while (advance(position, outer));
}

}  // namespace fusewright::ascend
