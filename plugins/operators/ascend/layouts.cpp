// The conversions to Ascend's layouts, and the movement that its fusion patterns name.
#include <algorithm>

#include "axes.hpp"
#include "define.hpp"

namespace fusewright::operators {
namespace {

constexpr int64_t kCube = 16;

Value confusion_transpose(AttrsView attrs, Value x) {
  const Shape shape = attrs.get_ints("shape");
  const Ints perm = attrs.get_ints("perm");
  return attrs.get_bool("transpose_first", false) ? reshape(transpose(x, perm), shape)
                                                  : transpose(reshape(x, shape), perm);
}

Value part_of(Value x, const Ints& starts, const Shape& shape) {
  return shape == x.shape() ? x
                            : x.graph().add("Slice", {x}, {{"starts", starts}, {"shape", shape}});
}

Value padded(Value x, const Ints& low, const Ints& high) {
  if (low == Ints(low.size()) && high == low) return x;
  return x.graph().add("Pad", {x, scalar_like(x, 0)}, {{"low", low}, {"high", high}});
}

Value strided_read(AttrsView attrs, Value x) {
  const int64_t axis = checked_axis(attrs.get_int("axis", 1), x.rank());
  Ints starts(x.rank());
  Shape shape = x.shape();
  starts[axis] = attrs.get_int("offset", 0);
  shape[axis] = attrs.get_int("size");
  return part_of(x, starts, shape);
}

Value strided_write(AttrsView attrs, Value x) {
  const int64_t axis = checked_axis(attrs.get_int("axis", 1), x.rank());
  const int64_t stride = attrs.get_int("stride");
  Ints low(x.rank());
  Ints high(x.rank());
  low[axis] = attrs.get_int("offset", 0);
  if (low[axis] < 0 || stride < low[axis] || stride - low[axis] < x.dims()[axis])
    fail(x.dims()[axis], " elements from ", low[axis], " on do not fit a stride of ", stride);
  high[axis] = stride - low[axis] - x.dims()[axis];
  return padded(x, low, high);
}

// A device layout is a pad to whole blocks, a reshape that splits them off, and a transpose.
struct Blocking {
  Blocking(const std::string& format, const Shape& logical) : padded_shape(logical) {
    const auto rank = std::ssize(logical);
    if (format == "NC1HWC0") {
      expect_image("the plain tensor", to_extents(logical));
      blocked = {1};
      perm = {0, 1, 3, 4, 2};
    } else if (format == "FRACTAL_NZ") {
      if (rank < 2) fail("FRACTAL_NZ needs rank 2 or more, not the shape ", logical);
      blocked = {rank - 2, rank - 1};
      perm = axis_range(0, rank - 2);
      perm.insert(perm.end(), {rank, rank - 2, rank - 1, rank + 1});
    } else {
      fail("the device format must be NC1HWC0 or FRACTAL_NZ, not '", format, "'");
    }
    for (int64_t axis = 0; axis < rank; ++axis) {
      if (logical[axis] < 0 || logical[axis] > int64_t{1} << 48) fail("bad shape ", logical);
      const bool is_blocked = std::ranges::count(blocked, axis) > 0;
      split_shape.push_back(is_blocked ? (logical[axis] + kCube - 1) / kCube : logical[axis]);
      if (!is_blocked) continue;
      padded_shape[axis] = split_shape.back() * kCube;
      split_shape.push_back(kCube);
    }
  }

  Ints blocked;
  Shape padded_shape;
  Shape split_shape;
  Ints perm;
};

Value trans_data(AttrsView attrs, Value x) {
  if (attrs.has("dst_format") == attrs.has("src_format"))
    fail("give either 'dst_format' or 'src_format'; the other side is plain");
  if (attrs.has("dst_format")) {
    const Blocking layout(attrs.get_string("dst_format"), x.shape());
    Ints high = layout.padded_shape;
    for (size_t axis = 0; axis < high.size(); ++axis) high[axis] -= x.dims()[axis];
    return transpose(reshape(padded(x, Ints(high.size()), high), layout.split_shape), layout.perm);
  }
  const Shape shape = attrs.get_ints("shape");
  const Blocking layout(attrs.get_string("src_format"), shape);
  Ints inverse(layout.perm.size());
  Shape device_shape;
  for (const int64_t axis : layout.perm) {
    inverse[axis] = std::ssize(device_shape);
    device_shape.push_back(layout.split_shape[axis]);
  }
  expect_shape("x", x, to_extents(device_shape));
  return part_of(reshape(transpose(x, inverse), layout.padded_shape), Ints(shape.size()), shape);
}

// The padding is cut away first, whatever it holds.
Value device_reduce(AttrsView attrs, Value x) {
  const Value plain = trans_data(
      Attrs{{"src_format", attrs.get_string("format")}, {"shape", attrs.get_ints("shape")}}, x);
  return reduce(attrs.get_string("kind", "sum").c_str(), plain,
                checked_axes(attrs.get_ints("axis", {}), plain.rank()),
                attrs.get_bool("keep_dims", false));
}

}  // namespace

void register_ascend_layouts(const Registry& registry) {
  using enum Precision;
  define<confusion_transpose>(registry, {"ConfusionTransposeD",
                                         "(x): a reshape and a transpose, in either order",
                                         {"shape", "perm", "transpose_first"},
                                         AsGiven});
  define<strided_read>(
      registry, {"StridedRead", "(x): a range of one axis", {"axis", "offset", "size"}, AsGiven});
  define<strided_write>(registry, {"StridedWrite",
                                   "(x): x as a range of a longer axis, among zeros",
                                   {"axis", "offset", "stride"},
                                   AsGiven});
  define<trans_data>(registry, {"TransData",
                                "(x): to or from the layouts NC1HWC0 and FRACTAL_NZ",
                                {"src_format", "dst_format", "shape"},
                                AsGiven});
  define<device_reduce>(registry, {"LayoutReduce",
                                   "(x): a reduction of a device layout, without its padding",
                                   {"format", "shape", "kind", "axis", "keep_dims"},
                                   AsGiven});
}

}  // namespace fusewright::operators
