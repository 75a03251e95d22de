// Private copies of shared nodes.
#pragma once

#include "nodes.hpp"

namespace splitter {

// A node like `original`, with its labels and sources, that reads `operands`.
fw::Node copy_node(fw::Node original, const fw::Values& operands);

struct PrivateCopy {
  fw::Node original;
  fw::Node copy;
  fw::Node consumer;
};

// Leaves each of `nodes`, which come producers first, with one consumer, by copying it for the
// others. The graph's outputs together count as one consumer.
std::vector<PrivateCopy> copy_for_each_consumer(const fw::Nodes& nodes, fw::PassContext context);

}  // namespace splitter
