// The host prices equal kernels once, but copies a kernel's nodes to find that out. Models repeat
// their layers, and the splitter asks several times for each node, so it keeps a memo of its own.
#pragma once

#include <unordered_map>

#include "nodes.hpp"

namespace splitter {

class PriceMemo {
public:
  explicit PriceMemo(fw::PassContext context) : context_(context) {}

  // `nodes` come producers first.
  fw::Price price(const fw::Nodes& nodes);

private:
  std::string structure_of(const fw::Nodes& nodes);

  fw::PassContext context_;
  NodeTable<size_t> places_;  // In the latest kernel that held the node.
  std::unordered_map<std::string, fw::Price> prices_;
};

}  // namespace splitter
