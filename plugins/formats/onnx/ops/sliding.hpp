// How a window moves over an image, as convolutions and pools both state it.
#pragma once

#include "ops/table.hpp"

namespace fusewright::onnx {

// An attribute with `count` entries of `least` or more, which is also their default.
Ints window_setting(Call& call, const char* name, int64_t count, int64_t least);
Ints bounded_setting(Ints list, int64_t count, int64_t least, const char* name);

// Each list has an entry for each axis after the batch and the channels.
struct Sliding {
  Sliding(Call& call, Value x, const Ints& kernel_shape);
  Sliding(Call& call, Extents image, const Ints& kernel_shape);

  int64_t span(int64_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  bool same() const { return auto_pad.starts_with("SAME"); }
  void share_padding(int64_t axis, Extent total);
  void apply_auto_pad();
  // How many whole windows fit along each axis.
  Extents positions() const;
  // Where along `axis` of the padded image each tap lies. It broadcasts to [kernel...,
  // positions...].
  Value padded_pixels(Graph graph, int64_t axis) const;

  int64_t rank;
  Ints kernel, strides, dilations;
  Extents extents, low, high;
  std::string_view auto_pad;
};

Sliding sliding_of_weights(Call& call, Value x, Value weights);
Value convolve(Call& call, Value x, Value weights);
// `bias` may be null.
Value add_channel_bias(Value y, Value bias);

}  // namespace fusewright::onnx
