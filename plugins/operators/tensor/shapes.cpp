// Operators that only rearrange or fill.
#include "axes.hpp"
#include "define.hpp"

namespace fusewright::operators {
namespace {

Value identity(AttrsView, Value x) { return x; }

Value ones_like(AttrsView, Value x) { return broadcast(scalar_like(x, 1), x.extents()); }

Value expand_dims(AttrsView attrs, Value x) {
  Extents shape = x.extents();
  for (const int64_t axis : attrs.get_ints("axis"))
    shape.insert(shape.begin() + checked_axis(axis, std::ssize(shape) + 1), 1);
  return reshape(x, shape);
}

Value squeeze(AttrsView attrs, Value x) {
  const Ints given = attrs.get_ints("axis", {});
  const Ints axes = checked_axes(given, x.rank());
  Extents shape = x.extents();
  for (const int64_t axis : Ints(axes.rbegin(), axes.rend())) {
    if (shape[axis] == 1)
      shape.erase(shape.begin() + axis);
    else if (!given.empty())
      fail("axis ", axis, " of ", x.hinted_type(), " does not have length 1");
  }
  return reshape(x, shape);
}

// An axis that is both long and repeated becomes two, of which the outer is broadcast.
Value tile(AttrsView attrs, Value x) {
  Extents multiples = attrs.get_extents("multiples");
  Extents extents = x.extents();
  const size_t rank = std::max(multiples.size(), extents.size());
  multiples.insert(multiples.begin(), rank - multiples.size(), 1);
  extents.insert(extents.begin(), rank - extents.size(), 1);

  Extents source;
  Extents repeated;
  Extents result(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (holds(multiples[axis] < 0))
      fail("the multiples ", hints_of(multiples), " must not be negative");
    int64_t hint = 0;
    if (__builtin_mul_overflow(multiples[axis].hint(), extents[axis].hint(), &hint))
      fail("the multiples ", hints_of(multiples), " are too large");
    result[axis] = multiples[axis] * extents[axis];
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
  const Extents begin = attrs.get_extents("begin");
  Extents size = attrs.get_extents("size");
  if (std::ssize(begin) != x.rank() || std::ssize(size) != x.rank())
    fail("begin and size must have one entry for each axis of ", x.hinted_type());
  for (size_t axis = 0; axis < size.size(); ++axis) {
    if (holds(begin[axis] < 0) || holds(begin[axis] > x.extent(axis)))
      fail("begin ", hints_of(begin), " lies outside ", x.hinted_type());
    if (holds(equal(size[axis], -1))) size[axis] = x.extent(axis) - begin[axis];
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
