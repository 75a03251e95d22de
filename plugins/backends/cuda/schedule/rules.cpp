#include "schedule/rules.hpp"

#include <algorithm>
#include <unordered_set>

namespace fusewright::cuda {
namespace {

// Whether it is computed from several constants, as narrow weights are with their scales.
bool is_unpacked(Value weights) {
  std::unordered_set<Value> seen{weights};
  Values pending{weights};
  int constants = 0;
  while (!pending.empty()) {
    const std::optional<Node> node = pending.back().producer();
    pending.pop_back();
    if (!node) return false;
    if (node->op() == "Constant") {
      ++constants;
    } else if (node->op_class() != OpClass::Elementwise && node->op_class() != OpClass::Movement) {
      return false;
    }
    for (const Value input : node->inputs()) {
      if (seen.insert(input).second) pending.push_back(input);
    }
  }
  return constants > 1;
}

}  // namespace

// For many rows of floats, it pays to unpack the weights once and leave the rest to cuBLAS. Few
// rows are a regime, and so are guarded.
bool Rules::unpacks_in_place(Value left, Value right) const {
  if (!choices_.uses_few_rows || !is_unpacked(right)) return false;
  const Extents shape = left.extents();
  return left.dtype() == DType::Int32 ||
         holds(product_of(std::span(shape).first(shape.size() - 1)) <= max_few_rows);
}

std::optional<Value> Rules::rewrite_product(Value left, Value right, lowering::Marks&) {
  const bool is_product = (left.dtype() == DType::Float32 || left.dtype() == DType::Int32) &&
                          product_of(left.extents()) != 0 && product_of(right.extents()) != 0;
  if (!is_product || !unpacks_in_place(left, right)) return std::nullopt;
  return left.graph().add("MatMul", {left, right});
}

lowering::OperandReads Rules::operand_reads(Node product, size_t operand) const {
  return operand == 1 && unpacks_in_place(product.input(0), product.input(1))
             ? lowering::OperandReads::Anything
             : lowering::OperandReads::ViewsCastsAndPads;
}

}  // namespace fusewright::cuda
