// One-line graphs for testing rules, such as "Sub(Mul(x, y), 2)".
#pragma once

#include "support.hpp"

namespace fusewright::test {

// The inputs x, y and z lie along three axes, so that the result has every combination of their
// elements. A number is a constant of `dtype`, and a call named after a type is a Cast, `back`
// casts to `dtype`, and `sum` reduces the last axis.
OwnedGraph formula(std::string_view text, DType dtype);

// Both zeros, both infinities, NaN, subnormals and the ends of the range; then seeded numbers.
Tensors special_inputs(Graph graph, uint64_t seed);

// Distinct numbers in [0.5, 2).
Tensors ordinary_inputs(Graph graph);

}  // namespace fusewright::test
