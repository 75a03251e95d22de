#pragma once

#include <kernel_codec/kernel.hpp>

namespace fusewright::kernel_json {

// Replaces Fused nodes by their bodies, and operators by their recipes.
void flatten(Graph graph);

// Whether all its elements are one value, which is all that the format can hold.
bool is_uniform(const Tensor& tensor);

// Describes the graph, which is first flattened to primitives, as one kernel. If the format cannot
// express it, one error names all that is in the way.
kernel_codec::Kernel export_kernel(Graph graph, const std::string& name);

}  // namespace fusewright::kernel_json
