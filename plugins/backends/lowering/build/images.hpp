// Restates the work on an image that lies with its channels last, so that the buffers and the loops
// made for that work have their channels last too.
//
//     Reduce(Exp(channels_first(x)), axes: [2, 3])
//       =>  channels_first(Reduce(Exp(x), axes: [1, 2]))
#pragma once

#include <fusewright/graph.hpp>
#include <optional>
#include <unordered_set>

namespace fusewright::lowering {

class Images {
public:
  // Notes `value` as such an image, if a Transpose has just moved its channels to the front.
  Value note(Value value);
  // What is behind that Transpose; for any other value, a new one that moves the channels back.
  Value with_channels_last(Value value) const;
  // The result of `node` on these operands, if it reads an image and can keep to its layout.
  std::optional<Value> restate(Node node, const Values& operands);
  bool contains(Value value) const { return images_.contains(value); }

private:
  std::optional<Value> keeping_layout(Node node, Values operands) const;

  std::unordered_set<Value> images_;
};

}  // namespace fusewright::lowering
