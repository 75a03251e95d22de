// The operators that Ascend's fusion patterns name, and the conversions to its layouts.
#include <algorithm>

#include "axes.hpp"
#include "define.hpp"

namespace fusewright::operators {
namespace {

constexpr int64_t kCube = 16;
constexpr double kTrainingEpsilon = 1e-5;

void expect_image(const char* what, const Shape& shape) {
  if (shape.size() != 4) fail(what, " must have rank 4, not the shape ", shape);
}

// The attributes that a convolution shares with its gradients, for NCHW images.
struct Geometry {
  explicit Geometry(AttrsView attrs)
      : strides(list(attrs, "stride", 2, 1)), dilations(list(attrs, "dilation", 2, 1)) {
    const Ints pads = list(attrs, "pad_list", 4, 0);
    low = {pads[0], pads[2]};
    high = {pads[1], pads[3]};
  }

  static Ints list(AttrsView attrs, const char* name, size_t count, int64_t least) {
    Ints given = attrs.get_ints(name, {least});
    if (given.size() == 1) given.resize(count, given[0]);
    const auto in_range = [least](int64_t n) { return n >= least && n < 1 << 20; };
    if (given.size() != count || !std::ranges::all_of(given, in_range))
      fail("attribute '", name, "' must be 1 or ", count, " numbers from ", least, ", not ", given);
    return given;
  }

  // Checks that these shapes are a forward convolution's, and gives for each image axis how much
  // of the padded input lies past the last window.
  Ints leftover(const Shape& x, const Shape& w, const Shape& y) const {
    expect_image("the input", x);
    expect_image("the filter", w);
    expect_image("dy", y);
    Ints rest;
    Shape expected{x[0], w[0]};
    for (size_t i = 0; i < 2; ++i) {
      if (std::max(x[i + 2], w[i + 2]) >= 1 << 30 || std::min(x[i + 2], w[i + 2]) < 1)
        fail("the shapes ", x, " and ", w, " are out of range");
      const int64_t room = x[i + 2] + low[i] + high[i] - (w[i + 2] - 1) * dilations[i] - 1;
      expected.push_back(room < 0 ? -1 : room / strides[i] + 1);
      rest.push_back(room % strides[i]);
    }
    if (y != expected || x[1] != w[1])
      fail("an input of ", x, " and a filter of ", w, " do not give a result of ", y);
    return rest;
  }

  Ints strides, dilations, low, high;
};

Value swap_leading(Value x) { return transpose(x, {1, 0, 2, 3}); }

Value conv_backprop_input(AttrsView attrs, Value dy, Value w) {
  const Geometry conv(attrs);
  const Shape size = w.shape();
  const Ints rest = conv.leftover(attrs.get_ints("input_shape"), size, dy.shape());
  Ints low;
  Ints high;
  for (size_t i = 0; i < 2; ++i) {
    const int64_t reach = (size[i + 2] - 1) * conv.dilations[i];
    low.push_back(reach - conv.low[i]);
    high.push_back(reach - conv.high[i] + rest[i]);
  }
  const Value flipped = w.graph().add("Slice", {w},
                                      {{"starts", Ints{0, 0, size[2] - 1, size[3] - 1}},
                                       {"steps", Ints{1, 1, -1, -1}},
                                       {"shape", size}});
  return dy.graph().add("Conv", {dy, swap_leading(flipped)},
                        {{"input_dilations", conv.strides},
                         {"dilations", conv.dilations},
                         {"low", low},
                         {"high", high}});
}

Value conv_backprop_filter(AttrsView attrs, Value dy, Value x) {
  const Geometry conv(attrs);
  const Ints rest = conv.leftover(x.shape(), attrs.get_ints("filter_shape"), dy.shape());
  return swap_leading(
      x.graph().add("Conv", {swap_leading(x), swap_leading(dy)},
                    {{"strides", conv.dilations},
                     {"dilations", conv.strides},
                     {"low", conv.low},
                     {"high", Ints{conv.high[0] - rest[0], conv.high[1] - rest[1]}}}));
}

Value depthwise_conv(AttrsView attrs, Value x, Value w) {
  expect_image("x", x.shape());
  const Geometry conv(attrs);
  return x.graph().add("Conv", {x, w},
                       {{"strides", conv.strides},
                        {"dilations", conv.dilations},
                        {"low", conv.low},
                        {"high", conv.high},
                        {"groups", x.dims()[1]}});
}

// The sums stay float32 for a half type.
Values bn_training_reduce(AttrsView attrs, Value x) {
  if (!is_float(x.dtype())) fail("x must be a float, not ", x.dtype());
  const Value wide = is_half(x.dtype()) ? cast(x, DType::Float32) : x;
  const Ints axes = Channels(attrs, x).other_axes();
  return {sum_dropping(wide, axes), sum_dropping(wide * wide, axes)};
}

Values bn_training_update(AttrsView attrs, Value x, Value sum, Value square_sum, Value gamma,
                          Value beta, Value moving_mean, Value moving_variance) {
  const Channels channels(attrs, x);
  for (const Value vector : {sum, square_sum, gamma, moving_mean, moving_variance})
    channels.spread("each vector", vector);
  const double count = count_over(x, channels.other_axes());
  const Value mean = sum / count;
  const Value variance = apply("Max", square_sum / count - mean * mean, 0);
  const Value gain =
      gamma * apply("Rsqrt", variance + attrs.get_float("epsilon", kTrainingEpsilon));
  const Value centred = x - channels.spread("the mean", mean);
  const Value y = centred * channels.spread("gamma", gain) + channels.spread("beta", beta);
  const double factor = attrs.get_float("factor", 0.1);
  const double unbiased = count > 1 ? count / (count - 1) : 1;
  return {y, moving_mean * (1 - factor) + mean * factor,
          moving_variance * (1 - factor) + variance * (factor * unbiased), mean, variance};
}

struct Normalised {
  Normalised(AttrsView attrs, Value dy, Value x, Value mean, Value variance) : channels(attrs, x) {
    expect_shape("dy", dy, x.shape());
    const double epsilon = attrs.get_float("epsilon", kTrainingEpsilon);
    scale = apply("Rsqrt", channels.spread("the variance", variance) + epsilon);
    value = (x - channels.spread("the mean", mean)) * scale;
  }

  Channels channels;
  Value scale;
  Value value;
};

Values bn_training_update_grad(AttrsView attrs, Value dy, Value x, Value mean, Value variance) {
  const Normalised normalised(attrs, dy, x, mean, variance);
  const Ints& axes = normalised.channels.other_axes();
  return {sum_dropping(dy * normalised.value, axes), sum_dropping(dy, axes)};
}

Value bn_training_reduce_grad(AttrsView attrs, Value dy, Value x, Value dgamma, Value dbeta,
                              Value gamma, Value mean, Value variance) {
  const Normalised normalised(attrs, dy, x, mean, variance);
  const Channels& channels = normalised.channels;
  const double count = count_over(x, channels.other_axes());
  const Value centred = dy - channels.spread("dbeta", dbeta) / count;
  const Value along = normalised.value * (channels.spread("dgamma", dgamma) / count);
  return (centred - along) * (channels.spread("gamma", gamma) * normalised.scale);
}

Values relu_with_mask(AttrsView, Value x) { return {apply("Max", x, 0), apply("Less", 0, x)}; }

Value masked_gradient(AttrsView, Value dy, Value mask) {
  return select(mask, dy, scalar_like(dy, 0));
}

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

Value segment_sum(AttrsView attrs, Value x, Value ids) {
  if (ids.rank() > x.rank()) fail("the ids ", ids.type(), " have more axes than ", x.type());
  Shape shape{attrs.get_int("num_segments")};
  shape.insert(shape.end(), x.dims().begin() + ids.rank(), x.dims().end());
  const Value wide = is_half(x.dtype()) ? cast(x, DType::Float32) : x;
  const Value zeros = broadcast(scalar_like(wide, 0), shape);
  return cast(x.graph().add("Scatter", {zeros, ids, wide}, {{"kind", "sum"}}), x.dtype());
}

// A device layout is a pad to whole blocks, a reshape that splits them off, and a transpose.
struct Blocking {
  Blocking(const std::string& format, const Shape& logical) : padded_shape(logical) {
    const auto rank = std::ssize(logical);
    if (format == "NC1HWC0") {
      expect_image("the plain tensor", logical);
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
  expect_shape("x", x, device_shape);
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

void register_training(const Registry& registry) {
  define<bn_training_reduce>(
      registry,
      {"BNTrainingReduce", "(x) -> (sum, square_sum) by channel", {"format"}, Precision::AsGiven});
  define<bn_training_update>(
      registry, {.name = "BNTrainingUpdate",
                 .summary = "(x, sum, square_sum, gamma, beta, mean, variance) -> y, the new "
                            "moving statistics, and the batch's mean and variance",
                 .attributes = {"epsilon", "factor", "format"},
                 .typed_like = {0, 5, 6, 1, 1}});
  define<bn_training_update_grad>(registry,
                                  {.name = "BNTrainingUpdateGrad",
                                   .summary = "(dy, x, mean, variance) -> (dgamma, dbeta)",
                                   .attributes = {"epsilon", "format"},
                                   .typed_like = {2, 2}});
  define<bn_training_reduce_grad>(registry, {"BNTrainingReduceGrad",
                                             "(dy, x, dgamma, dbeta, gamma, mean, variance) -> dx",
                                             {"epsilon", "format"}});
}

}  // namespace

void register_ascend(const Registry& registry) {
  constexpr Precision kAsGiven = Precision::AsGiven;
  register_training(registry);
  define<conv_backprop_input>(registry, {"Conv2DBackpropInput",
                                         "(dy, w): the gradient of Conv2D's image",
                                         {"input_shape", "stride", "dilation", "pad_list"},
                                         kAsGiven});
  define<conv_backprop_filter>(registry, {"Conv2DBackpropFilter",
                                          "(dy, x): the gradient of Conv2D's weights",
                                          {"filter_shape", "stride", "dilation", "pad_list"},
                                          kAsGiven});
  define<depthwise_conv>(registry, {"DepthwiseConv2dNative",
                                    "(x, w): a convolution of each channel alone",
                                    {"stride", "dilation", "pad_list"},
                                    kAsGiven});
  define<relu_with_mask>(registry, {"ReLUV2", "(x) -> (max(x, 0), x > 0)", {}, kAsGiven});
  define<masked_gradient>(registry, {"ReluGradV2", "(dy, mask): dy where mask", {}, kAsGiven});
  define<confusion_transpose>(registry, {"ConfusionTransposeD",
                                         "(x): a reshape and a transpose, in either order",
                                         {"shape", "perm", "transpose_first"},
                                         kAsGiven});
  define<strided_read>(
      registry, {"StridedRead", "(x): a range of one axis", {"axis", "offset", "size"}, kAsGiven});
  define<strided_write>(registry, {"StridedWrite",
                                   "(x): x as a range of a longer axis, among zeros",
                                   {"axis", "offset", "stride"},
                                   kAsGiven});
  define<segment_sum>(registry, {"UnsortedSegmentSum",
                                 "(x, ids): the sums of the rows that share an id",
                                 {"num_segments"},
                                 kAsGiven});
  define<trans_data>(registry, {"TransData",
                                "(x): to or from the layouts NC1HWC0 and FRACTAL_NZ",
                                {"src_format", "dst_format", "shape"},
                                kAsGiven});
  define<device_reduce>(registry, {"LayoutReduce",
                                   "(x): a reduction of a device layout, without its padding",
                                   {"format", "shape", "kind", "axis", "keep_dims"},
                                   kAsGiven});
}

}  // namespace fusewright::operators
