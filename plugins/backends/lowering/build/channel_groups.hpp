// Groups of an image's channels, as in a group norm: a Reshape from [N, C, ...] to [N, G, ...].
//
// With the channels last, a group is a few elements of each pixel, which no vector fits. So work on
// groups is restated for single channels, each with a copy of its group's statistics.
#pragma once

#include <unordered_map>

#include "lowering/build/images.hpp"
#include "lowering/build/rules.hpp"

namespace fusewright::lowering {

class ChannelGroups {
public:
  ChannelGroups(Images& images, Marks& marks) : images_(images), marks_(marks) {}

  // The result of `node` on these operands, if it makes, keeps, reduces or dissolves such groups.
  std::optional<Value> restate(Node node, const Values& operands);

private:
  std::optional<Value> reshaped(Value x, const Extents& shape);
  std::optional<Value> elementwise(Node node, Values operands);
  std::optional<Value> reduced(Node node, Value x) const;
  Value grouped(Value pixels, const Extents& shape);
  Value for_each_channel(Value statistic, Value pixels);

  Images& images_;
  Marks& marks_;
  // For each value in groups, and each of their statistics: the same with its channels last.
  std::unordered_map<Value, Value> pixels_;
  std::unordered_map<Value, Value> statistics_;
};

}  // namespace fusewright::lowering
