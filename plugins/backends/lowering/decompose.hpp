// Rewrites a kernel in the few forms that have loops of their own.
#pragma once

#include "lowering/kernel.hpp"

namespace fusewright::lowering {

// A Reduce with this label sums products, and may fuse each multiply with its add.
constexpr const char* contracts_label = "contracts";
// A Reduce with this label is the sum of an Accumulate.
constexpr const char* accumulates_label = "accumulates";

// A copy with no Conv, ArgReduce or Accumulate; in which each MatMul is of float32 or float64 and
// wide enough for register tiles; and whose inputs and outputs have the shape of their layout.
// Null if the kernel is like that already.
OwnedGraph decompose(Graph kernel, const LoweringOptions& options);

}  // namespace fusewright::lowering
