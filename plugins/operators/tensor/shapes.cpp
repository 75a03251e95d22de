// Operators that only rearrange or fill.
#include "axes.hpp"
#include "define.hpp"

namespace fusewright::operators {
namespace {

Value identity(AttrsView, Value x) { return x; }

Value ones_like(AttrsView, Value x) { return broadcast(scalar_like(x, 1), x.shape()); }

Value expand_dims(AttrsView attrs, Value x) {
  Shape shape = x.shape();
  for (const int64_t axis : attrs.get_ints("axis"))
    shape.insert(shape.begin() + checked_axis(axis, std::ssize(shape) + 1), 1);
  return reshape(x, shape);
}

Value squeeze(AttrsView attrs, Value x) {
  const Ints given = attrs.get_ints("axis", {});
  const Ints axes = checked_axes(given, x.rank());
  Shape shape = x.shape();
  for (const int64_t axis : Ints(axes.rbegin(), axes.rend())) {
    if (shape[axis] == 1)
      shape.erase(shape.begin() + axis);
    else if (!given.empty())
      fail("axis ", axis, " of ", x.type(), " does not have length 1");
  }
  return reshape(x, shape);
}

// An axis that is both long and repeated becomes two, of which the outer is broadcast.
Value tile(AttrsView attrs, Value x) {
  Ints multiples = attrs.get_ints("multiples");
  Shape extents = x.shape();
  const size_t rank = std::max(multiples.size(), extents.size());
  multiples.insert(multiples.begin(), rank - multiples.size(), 1);
  extents.insert(extents.begin(), rank - extents.size(), 1);

  Shape source;
  Shape repeated;
  Shape result(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (multiples[axis] < 0) fail("the multiples ", multiples, " must not be negative");
    if (__builtin_mul_overflow(multiples[axis], extents[axis], &result[axis]))
      fail("the multiples ", multiples, " are too large");
    if (multiples[axis] != 1 && extents[axis] != 1) {
      source.insert(source.end(), {1, extents[axis]});
      repeated.insert(repeated.end(), {multiples[axis], extents[axis]});
    } else {
      source.push_back(extents[axis]);
      repeated.push_back(result[axis]);
    }
  }
  return reshape(broadcast(reshape(x, source), repeated), result);
}

Value sized_slice(AttrsView attrs, Value x) {
  const Ints begin = attrs.get_ints("begin");
  Shape size = attrs.get_ints("size");
  if (std::ssize(begin) != x.rank() || std::ssize(size) != x.rank())
    fail("begin and size must have one entry for each axis of ", x.type());
  for (size_t axis = 0; axis < size.size(); ++axis) {
    if (begin[axis] < 0 || begin[axis] > x.dims()[axis])
      fail("begin ", begin, " lies outside ", x.type());
    if (size[axis] == -1) size[axis] = x.dims()[axis] - begin[axis];
  }
  return x.graph().add("Slice", {x}, {{"starts", begin}, {"shape", size}});
}

}  // namespace

void register_shapes(const Registry& registry) {
  using enum Precision;
  define<identity>(registry, {"Identity", "(x): x", {}, AsGiven});
  define<ones_like>(registry, {"OnesLike", "(x): ones with the type of x", {}, AsGiven});
  define<expand_dims>(registry, {"ExpandDims", "(x): inserts axes of length 1", {"axis"}, AsGiven});
  define<squeeze>(registry, {"Squeeze", "(x): removes axes of length 1", {"axis"}, AsGiven});
  define<tile>(registry, {"Tile", "(x): repeats x along each axis", {"multiples"}, AsGiven});
  define<sized_slice>(registry, {"SizedSlice",
                                 "(x): `size` elements from `begin`; a size of -1 takes the rest",
                                 {"begin", "size"},
                                 AsGiven});
}

}  // namespace fusewright::operators
