// Compiles small pieces of generated code together, runs them, and compares their results.
#pragma once

#include <functional>
#include <fusewright/graph.hpp>

#include "ops/ops.hpp"

namespace fusewright::cpu {

// Zeros, infinities, limits, ties and their neighbours, as far as the type has them.
Tensor special_values(DType dtype);
// Operands that meet in every combination of the columns' values, repeated to fill whole vectors.
std::vector<Tensor> all_combinations(const std::vector<Tensor>& columns);

struct Trial {
  std::string name;
  std::vector<Tensor> operands;
  Tensor expected;
  std::function<Val(Builder&, const std::vector<Val>&)> emit;  // From registers to a register.
  double ulp = 0;  // 0 asks for the same bits, except in a NaN.
};

// Only compiles them if the machine is not one that runs here.
void run_trials(const std::vector<Trial>& trials, const std::string& isa, int lanes);

}  // namespace fusewright::cpu
