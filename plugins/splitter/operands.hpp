// Keeps the widening of a contraction's narrow operands in its kernel, where the backend can read
// them as they are. No price could find that node by node: half a widening gains nothing.
#pragma once

#include "partition.hpp"

namespace splitter {

// A contraction, and the nodes behind its operands, which nothing else reads.
struct Widening {
  fw::Node contraction;
  fw::Nodes of_weights{};
  fw::Nodes of_data{};
};

// Copies what several contractions share.
std::vector<Widening> separate_widenings(fw::Graph graph, Regions& regions);

void merge_widenings(Partition& partition, const std::vector<Widening>& widenings,
                     fw::PassContext context);

}  // namespace splitter
