// Operators whose steps depend on their data, or on the step before, so that primitives would do
// far more work. Each has a host function, and takes float32 or float64.
#pragma once

#include <fusewright/plugin.hpp>

namespace fusewright::onnx {

void register_region_operators(const Registry& registry);
void register_recurrences(const Registry& registry);

using SymbolicTypes = std::vector<SymbolicType>;

// For type rules: one operand for each rank, all of the first's type but for the last `integers`,
// which are int64. A rank of -n stands for n or more.
inline void expect_operands(const SymbolicTypes& operands, const Ints& ranks, size_t integers = 0) {
  if (operands.size() != ranks.size())
    fail("it takes ", ranks.size(), " operands, not ", operands.size());
  const DType floats = operands[0].dtype == DType::Float64 ? DType::Float64 : DType::Float32;
  for (size_t i = 0; i < operands.size(); ++i) {
    const DType dtype = i + integers < operands.size() ? floats : DType::Int64;
    const int64_t rank = std::ssize(operands[i].shape);
    if (operands[i].dtype == dtype && (ranks[i] < 0 ? rank >= -ranks[i] : rank == ranks[i]))
      continue;
    fail("operand ", i, " must be ", dtype, " of rank ",
         ranks[i] < 0 ? text(-ranks[i], " or more") : text(ranks[i]), ", not ", operands[i]);
  }
}

}  // namespace fusewright::onnx
