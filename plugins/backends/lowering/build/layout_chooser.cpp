#include "lowering/build/layout_chooser.hpp"

#include <algorithm>

namespace fusewright::lowering {
namespace {

// The images that a model is given have up to this many channels.
constexpr int64_t max_colours = 4;

bool has_two_layouts(Value value) {
  const Extents shape = value.extents();
  return shape.size() >= 3 && shape[1] != 1 && product_of(std::span(shape).subspan(2)) != 1;
}

// Outputs and views are row-major by contract.
bool may_move(Value value) {
  if (!has_two_layouts(value)) return false;
  return std::ranges::all_of(value.uses(),
                             [](const Use& use) { return use.node && use.node.body(); });
}

// Pooling keeps the channels of an image, and joining images keeps their pixels.
bool is_image_like(Value value, Value image) {
  const Extents a = value.extents();
  const Extents b = image.extents();
  return a.size() == b.size() &&
         (a[1] == b[1] || std::equal(a.begin() + 2, a.end(), b.begin() + 2));
}

}  // namespace

Layouts likely_layouts(Graph kernel) {
  Values images;
  for (const Node convolution : kernel.nodes("Conv"))
    images.insert(images.end(), {convolution.input(0), convolution.output()});
  if (images.empty()) return {};
  const auto layout_of = [&](Value value) {
    const auto matches = [value](Value image) { return is_image_like(value, image); };
    const auto is_weights = [](const Use& use) {
      return use.node && use.node.op() == "Conv" && use.slot == 1;
    };
    const bool is_moved = has_two_layouts(value) && value.extent(1).hint() > max_colours &&
                          std::ranges::any_of(images, matches) &&
                          std::ranges::none_of(value.uses(), is_weights);
    return is_moved ? Layout::ChannelsLast : Layout::RowMajor;
  };
  Layouts layouts;
  std::ranges::transform(kernel.inputs(), std::back_inserter(layouts.inputs), layout_of);
  std::ranges::transform(kernel.outputs(), std::back_inserter(layouts.outputs), layout_of);
  return layouts;
}

Layouts LayoutChooser::choose(Node kernel) {
  Values images;
  for (const Node convolution : kernel.body().nodes("Conv")) images.push_back(convolution.output());
  for (const Value input : kernel.inputs()) {
    if (channels_last_.contains(input)) images.push_back(input);
  }
  if (images.empty()) return {};
  for (const Value output : kernel.outputs()) {
    const auto matches = [output](Value image) { return is_image_like(output, image); };
    if (may_move(output) && std::ranges::any_of(images, matches)) channels_last_.insert(output);
  }
  const auto layout_of = [&](Value value) {
    return channels_last_.contains(value) ? Layout::ChannelsLast : Layout::RowMajor;
  };
  Layouts layouts;
  std::ranges::transform(kernel.inputs(), std::back_inserter(layouts.inputs), layout_of);
  std::ranges::transform(kernel.outputs(), std::back_inserter(layouts.outputs), layout_of);
  return layouts;
}

}  // namespace fusewright::lowering
