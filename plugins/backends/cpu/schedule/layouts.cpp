#include "schedule/layouts.hpp"

#include <algorithm>

namespace fusewright::cpu {
namespace {

// Outputs and views are row-major by contract.
bool may_move(Value value) {
  if (value.rank() < 3 || value.dims()[1] == 1 || element_count(value.dims().subspan(2)) == 1) {
    return false;
  }
  return std::ranges::all_of(value.uses(),
                             [](const Use& use) { return use.node && use.node.body(); });
}

// Pooling keeps the channels of an image, and joining images keeps their pixels.
bool is_image_like(Value value, Value image) {
  return value.rank() == image.rank() &&
         (value.dims()[1] == image.dims()[1] ||
          std::ranges::equal(value.dims().subspan(2), image.dims().subspan(2)));
}

}  // namespace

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

}  // namespace fusewright::cpu
