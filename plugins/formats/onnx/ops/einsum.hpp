#pragma once

#include <fusewright/graph.hpp>

namespace fusewright::onnx {

// NumPy's einsum, as sums and batched matrix products from left to right.
Value einsum(std::string equation, const Values& operands);

}  // namespace fusewright::onnx
