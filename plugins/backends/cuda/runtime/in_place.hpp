// Which outputs may be written while they share the memory of the input that they update.
#pragma once

#include <set>

#include "lowering/memory/storage.hpp"
#include "schedule/plan.hpp"

namespace fusewright::cuda {

class InPlaceFinder {
public:
  // The kernels must come in order.
  void add(const Plan& plan);
  // Operands are restricted pointers, so a kernel that writes the output may do no more with the
  // input than to copy it there, as one that replaces some rows of a cache does.
  bool allows(const lowering::Storage& storage, size_t input, size_t output) const;

private:
  std::vector<std::set<BufferId>> computed_with_;  // By kernel: what it does not merely copy.
};

}  // namespace fusewright::cuda
