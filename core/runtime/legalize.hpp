// Passes only improve; this keeps the result legal, whichever of them ran.
#pragma once

#include "pipeline/driver.hpp"

namespace fusewright::core {

enum class Runner { Backend, Fallback, HostFunction };

// The Fused nodes that the pipeline's backend does not run.
using Placement = std::unordered_map<Node, Runner>;

// Leaves only Constants, Reshapes and Fused nodes. Each of those is a kernel that the backend or
// the fallback has accepted, or holds one opaque operator.
Placement legalize(Graph graph, Driver& driver);

}  // namespace fusewright::core
