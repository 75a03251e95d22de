// Matrix products and convolutions with the conveniences that the primitives leave out.
#include <algorithm>

#include "axes.hpp"
#include "define.hpp"

namespace fusewright::operators {
namespace {

Value matrix(Value x, bool transposed) {
  if (x.rank() < 2) fail("a matrix has rank 2 or more, unlike ", x.hinted_type());
  if (!transposed) return x;
  Ints perm = axis_range(0, x.rank());
  std::swap(perm[x.rank() - 2], perm[x.rank() - 1]);
  return transpose(x, perm);
}

Value batch_matmul(AttrsView attrs, Value a, Value b) {
  if (a.dtype() != b.dtype()) fail("the operands differ: ", a.dtype(), " and ", b.dtype());
  const DType result = attrs.has("dst_type") ? attrs.get_dtype("dst_type") : a.dtype();
  // A wider result must not be rounded to the operands' type on the way.
  const DType work = bytes_of(result) > bytes_of(a.dtype()) ? result : a.dtype();
  const Value left = matrix(cast(a, work), attrs.get_bool("transpose_a", false));
  const Value right = matrix(cast(b, work), attrs.get_bool("transpose_b", false));
  // An outer product is element-wise, and so fuses with anything.
  const bool outer = left.extent(-1) == 1 && right.extent(right.rank() - 2) == 1;
  return cast(apply(outer ? "Mul" : "MatMul", left, right), result);
}

// One number for both image axes, or a list that ends with the two.
Ints image_pair(AttrsView attrs, const char* name) {
  const Ints given = attrs.get_ints(name, {1});
  const bool positive = std::ranges::all_of(given, [](int64_t n) { return n > 0 && n < 1 << 30; });
  if (given.empty() || !positive) fail("attribute '", name, "' is out of range: ", given);
  return {given[given.size() > 1 ? given.size() - 2 : 0], given.back()};
}

// Top, bottom, left and right, for an image and weights in NCHW order.
Extents padding(AttrsView attrs, Value image, Value weights) {
  const std::string mode = attrs.get_string("pad_mode", "pad");
  Extents pads = attrs.get_extents("pad_list", Extents(4));
  if (pads.size() != 4) fail("attribute 'pad_list' must have 4 entries, not ", pads.size());
  if (mode != "pad" && mode != "same" && mode != "valid")
    fail("attribute 'pad_mode' must be pad, same or valid, not '", mode, "'");
  if (mode != "pad" && attrs.has("pad_list")) fail("pad_list goes only with the pad_mode 'pad'");
  if (mode != "same") return pads;

  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t stride = image_pair(attrs, "stride")[axis];
    const Extent reach = (weights.extent(2 + axis) - 1) * image_pair(attrs, "dilation")[axis];
    const Extent total = max(reach - floor_mod(image.extent(2 + axis) - 1, stride), 0);
    pads[2 * axis] = floor_div(total, 2);
    pads[2 * axis + 1] = total - pads[2 * axis];
  }
  return pads;
}

Value conv2d(AttrsView attrs, Value x, Value w) {
  if (x.rank() != 4 || w.rank() != 4)
    fail("the image and the weights must have rank 4, unlike ", x.hinted_type(), " and ",
         w.hinted_type());
  const bool channels_last = Channels(attrs, x).other_axes().back() != 3;
  const Value image = channels_last ? transpose(x, {0, 3, 1, 2}) : x;
  const Value weights = channels_last ? transpose(w, {0, 3, 1, 2}) : w;
  const Extents pads = padding(attrs, image, weights);
  const Ints strides = image_pair(attrs, "stride");
  const int64_t groups = attrs.get_int("group", 1);

  const bool pointwise = weights.extent(2) == 1 && weights.extent(3) == 1 && groups == 1 &&
                         strides == Ints{1, 1} && pads == Extents(4);
  if (channels_last && pointwise)
    return apply("MatMul", x, transpose(reshape(w, {w.extent(0), w.extent(3)}), {1, 0}));

  const Value y = x.graph().add("Conv", {image, weights},
                                {{"strides", strides},
                                 {"dilations", image_pair(attrs, "dilation")},
                                 {"low", Extents{pads[0], pads[2]}},
                                 {"high", Extents{pads[1], pads[3]}},
                                 {"groups", groups}});
  return channels_last ? transpose(y, {0, 2, 3, 1}) : y;
}

}  // namespace

void register_contractions(const Registry& registry) {
  define<batch_matmul>(registry, {"BatchMatMul",
                                  "(a, b): the product of matrices, each perhaps transposed",
                                  {"transpose_a", "transpose_b", "dst_type"},
                                  Precision::AsGiven});
  define<conv2d>(registry, {"Conv2D",
                            "(x, w): a convolution of images in NCHW or NHWC order",
                            {"format", "pad_mode", "pad_list", "stride", "dilation", "group"},
                            Precision::AsGiven});
}

}  // namespace fusewright::operators
