// Primitives that ONNX lacks or leaves undefined at the edges, in terms of those that it has.
#pragma once

#include <fusewright/graph.hpp>

namespace fusewright::onnx {

// Each gives a new value equal to the node's, or null if the node can be written as it is.
Value restate_arithmetic(Node node);
Value restate_structure(Node node);

}  // namespace fusewright::onnx
