// Finds attention among primitives, however it was written:
//
//     dots = MatMul(q, k);  scores = any element-wise work on dots;  y = MatMul(Softmax(scores), v)
//
// Its gradients have the same form without the softmax, with one or two products of dots, and
// perhaps with the scores transposed.
#pragma once

#include <fusewright/graph.hpp>

namespace fusewright {

// What a row gives whose scores are all -infinity.
enum class EmptyRows {
  NaN,
  Zero,
  ZeroIfNaN,  // Zeros, and so does a row that holds a NaN.
};

struct AttentionForm {
  Node product;  // Of the weights and v.
  Nodes dots{};
  Value scores{};
  // Producers first: from the dots to the scores, and from there to the product.
  Nodes scoring{};
  Nodes weighing{};
  // Each row's largest score and its sum of exponentials. Null if there is no softmax.
  Value peak{};
  Value total{};
  EmptyRows empty_rows = EmptyRows::NaN;
  // The scores are [keys, rows].
  bool is_turned = false;
  // Something may hide keys, and a score only rises or only falls with each product of dots. So the
  // scores of the extreme dots show whether a key can count.
  bool has_bounded_mask = false;

  // The nodes with a value for each row and key, which one kernel need never store.
  Nodes table_nodes() const;
  // Whether nothing else reads those.
  bool is_closed() const;
};

std::optional<AttentionForm> find_attention(Node product);

// For `x * c` or `x / c` with one element in c: the position of x among the operands.
std::optional<size_t> scaled_operand(Node node);

}  // namespace fusewright
