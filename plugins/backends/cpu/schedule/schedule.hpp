// Lowers a kernel, and schedules its loop nests for the CPU.
#pragma once

#include "lowering/build/decompose.hpp"
#include "schedule/kernel.hpp"

namespace fusewright::cpu {

struct KernelOptions {
  Hardware hardware;
  bool winograd = false;
  int64_t winograd_tile = 0;  // In place of the one that seems best.
  bool attention = false;
  Layouts layouts{};
  // The positions of the outputs that may lie where an input does.
  std::vector<int> updating{};
  // Leaves out what only code generation needs.
  bool for_price = false;
};

// Throws a Declined error for a graph that cannot be one kernel. `steps` may be null, or gets the
// text of the lowering's steps.
Kernel schedule(Graph graph, const KernelOptions& options, std::string* steps = nullptr);

}  // namespace fusewright::cpu
