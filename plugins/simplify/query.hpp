// Questions about nodes, values and constants that several passes ask.
#pragma once

#include <fusewright/plugin.hpp>

#include "common/hinted.hpp"

namespace fusewright::simplify {

// Whether the node is labelled `skip: true`.
bool is_pinned(Node node);

// Whether `op` is among the space-separated `names`.
bool is_one_of(std::string_view op, std::string_view names);

// The producer of `value`, if it is one of `ops` and a rule may look through it; else null.
Node made_by(Value value, std::string_view ops);

// The graph itself, then the bodies of its Fused nodes, outermost first.
std::vector<Graph> graph_and_bodies(Graph graph);

// Whether it has the same shape in every run. Only then may a rule read that as numbers.
bool has_fixed_shape(Value value);
bool has_fixed_attrs(Node node);

// A symbolic extent is never 0 or 1, so these hold in every run.
inline bool is_empty(Value value) { return hinted_elements(value) == 0; }
inline bool has_one_element(Value value) { return hinted_elements(value) == 1; }

// The tensor of a Constant that a rule may look at; else none.
Tensor tensor_of(Value value);

// The only element of a constant, broadcast or not, as a rank-0 tensor; else none.
Tensor splat_of(Value value);

// The same as a real number.
std::optional<double> number_of(Value value);

// Whether a few primitives make `value` from constants and Iota alone, none of them with a result
// larger than `max_bytes`.
bool is_computable(Value value, int64_t max_bytes);

// The elements of such a value; else none.
Tensor compute_constant(Value value, int64_t max_bytes);

// Whether converting `from` to `wide` changes no value.
bool holds_every_value(DType wide, DType from);

// Whether the float type has exactly this number.
bool is_exact_in(DType dtype, double number);

// A node like `node` on other operands.
Value with_operands(Node node, const Values& operands);

}  // namespace fusewright::simplify
