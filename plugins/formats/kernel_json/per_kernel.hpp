#pragma once

#include <fusewright/graph.hpp>

namespace fusewright::kernel_json {

// One graph for each kernel, in an order that they can run in. A node outside any Fused node is a
// kernel of its own, unless it is a Constant or a Reshape, which is a view. A tensor has the same
// name in the kernel that writes it and in those that read it. Weights become inputs.
std::vector<OwnedGraph> separate_kernels(Graph graph);

}  // namespace fusewright::kernel_json
