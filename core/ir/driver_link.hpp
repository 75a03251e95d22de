// What the pass driver and the runtime need from the IR, beyond the public API.
#pragma once

#include <fusewright/graph.hpp>

namespace fusewright::core {

// Rises with every edit of the graph or of a body in it.
uint64_t edit_count(Graph graph);

// Frees the nodes that were removed. Their handles become invalid.
void free_removed(Graph graph);

// The body that Graph::fuse would give these nodes, leaving their graph as it is.
OwnedGraph extract_kernel(const Nodes& nodes);

// Equal for kernels that differ at most in names, symbols, labels and the values of their
// Constants.
std::string kernel_key(Graph kernel);

}  // namespace fusewright::core
