#include "lowering/build/channel_groups.hpp"

#include <algorithm>

#include "lowering/build/decompose.hpp"
#include "lowering/build/moves.hpp"

namespace fusewright::lowering {

std::optional<Value> ChannelGroups::restate(Node node, const Values& operands) {
  if (node.op() == "Reshape") return reshaped(operands[0], node.output().extents());
  if (std::ranges::none_of(operands, [&](Value value) { return pixels_.contains(value); }))
    return std::nullopt;
  if (node.op_class() == OpClass::Elementwise) return elementwise(node, operands);
  if (node.op() == "Reduce" && node.op_class() != OpClass::Recipe)
    return reduced(node, operands[0]);
  return std::nullopt;
}

Value ChannelGroups::grouped(Value pixels, const Extents& shape) {
  const Value result = reshape(channels_first(pixels), shape);
  pixels_[result] = pixels;
  return result;
}

std::optional<Value> ChannelGroups::reshaped(Value x, const Extents& shape) {
  const auto known = pixels_.find(x);
  if (known == pixels_.end() && !images_.contains(x)) return std::nullopt;
  const Value pixels = known != pixels_.end() ? known->second : images_.with_channels_last(x);
  if (shape.size() < 3 || shape[0] != pixels.extent(0)) return std::nullopt;
  const Extent channels = pixels.extent(-1);
  if (shape[1] == channels && known != pixels_.end()) {
    const Extents turned =
        joined<Extents>({{shape[0]}, {shape.begin() + 2, shape.end()}, {channels}});
    return images_.note(channels_first(reshape(pixels, turned)));
  }
  const int64_t groups = shape[1].number().value_or(0);
  const int64_t count = channels.number().value_or(0);
  if (groups < 1 || groups >= count || count % groups != 0) return std::nullopt;
  return grouped(pixels, shape);
}

Value ChannelGroups::for_each_channel(Value statistic, Value pixels) {
  const Extent images = statistic.extent(0);
  const Extent groups = statistic.extent(1);
  const Extent channels = pixels.extent(-1);
  const Extents spread{images, groups, *exact_quotient(channels, groups)};
  Value& copies = statistics_[statistic];
  if (!copies || copies.extents() != spread) {
    copies = broadcast(reshape(statistic, Extents{images, groups, 1}), spread);
    marks_.stored.insert(*copies.producer());
  }
  return reshape(copies, joined<Extents>({{images}, Extents(pixels.rank() - 2, 1), {channels}}));
}

std::optional<Value> ChannelGroups::elementwise(Node node, Values operands) {
  const Extents shape = node.output().extents();
  const Value pixels = pixels_.at(
      *std::ranges::find_if(operands, [&](Value value) { return pixels_.contains(value); }));
  // Broadcasting a value in groups would move its axes.
  const auto is_broadcast = [&](Value value) {
    return pixels_.contains(value) &&
           (value.extents() != shape || pixels_.at(value).extents() != pixels.extents());
  };
  if (std::ranges::any_of(operands, is_broadcast)) return std::nullopt;
  for (Value& operand : operands) {
    const Extents own =
        joined<Extents>({Extents(shape.size() - operand.rank(), 1), operand.extents()});
    if (const auto known = pixels_.find(operand); known != pixels_.end()) {
      operand = known->second;
    } else if (product_of(own) == 1) {
      operand = reshape(operand, Extents());
    } else if (own[1] == shape[1] && product_of(std::span(own).subspan(2)) == 1) {
      operand = for_each_channel(reshape(operand, own), pixels);
    } else {
      return std::nullopt;
    }
  }
  return grouped(pixels.graph().add_node(node.op(), operands, node.attrs()).output(), shape);
}

std::optional<Value> ChannelGroups::reduced(Node node, Value x) const {
  // A half type would be rounded twice.
  if (node.attrs().get_ints("axes") != axes_between(2, x.rank()) || is_half(x.dtype()))
    return std::nullopt;
  const std::string kind = node.attrs().get_string("kind");
  const Value pixels = pixels_.at(x);
  const Value channels = reduce(kind.c_str(), pixels, axes_between(1, pixels.rank() - 1), true);
  const Extents shape{x.extent(0), x.extent(1), *exact_quotient(pixels.extent(-1), x.extent(1))};
  return reshape(reduce(kind.c_str(), reshape(channels, shape), {2}, true),
                 node.output().extents());
}

}  // namespace fusewright::lowering
