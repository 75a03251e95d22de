// The convolutions that Ascend's fusion patterns name.
#include <algorithm>

#include "axes.hpp"
#include "define.hpp"

namespace fusewright::operators {
namespace {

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
    expect_image("the input", to_extents(x));
    expect_image("the filter", to_extents(w));
    expect_image("dy", to_extents(y));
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
  expect_image("x", x.extents());
  const Geometry conv(attrs);
  return x.graph().add("Conv", {x, w},
                       {{"strides", conv.strides},
                        {"dilations", conv.dilations},
                        {"low", conv.low},
                        {"high", conv.high},
                        {"groups", x.extent(1).pin()}});
}

}  // namespace

void register_ascend_convolutions(const Registry& registry) {
  using enum Precision;
  define<conv_backprop_input>(registry, {"Conv2DBackpropInput",
                                         "(dy, w): the gradient of Conv2D's image",
                                         {"input_shape", "stride", "dilation", "pad_list"},
                                         AsGiven});
  define<conv_backprop_filter>(registry, {"Conv2DBackpropFilter",
                                          "(dy, x): the gradient of Conv2D's weights",
                                          {"filter_shape", "stride", "dilation", "pad_list"},
                                          AsGiven});
  define<depthwise_conv>(registry, {"DepthwiseConv2dNative",
                                    "(x, w): a convolution of each channel alone",
                                    {"stride", "dilation", "pad_list"},
                                    AsGiven});
}

}  // namespace fusewright::operators
