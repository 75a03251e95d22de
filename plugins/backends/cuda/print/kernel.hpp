// A launch as a function of CUDA C++.
#pragma once

#include "schedule/plan.hpp"

namespace fusewright::cuda {

// It takes the addresses of its operands, or of a table of them, and then that of the Status.
struct Function {
  std::string name;  // Ends in a hash of the text.
  std::string text;  // Without the prelude.
  std::vector<BufferId> operands{};
  bool has_table = false;
  int threads = 0;
  int64_t shared_bytes = 0;

  size_t parameter_count() const { return (has_table ? 1 : operands.size()) + 1; }
};

Function print_function(const Plan& plan, const Launch& launch);

// What comes before the functions, for NVRTC or for the host's compiler.
const std::string& device_prelude();
const std::string& emulator_prelude();

// Not proof against an adversary, but the same in every process.
uint64_t hash_of(std::string_view bytes);

}  // namespace fusewright::cuda
