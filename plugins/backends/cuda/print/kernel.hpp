// A launch as a function of CUDA C++.
#pragma once

#include "print/code.hpp"
#include "schedule/plan.hpp"

namespace fusewright::cuda {

// It takes the address of the Status, and then those of its operands and its numbers, or else the
// address of a table of them.
struct Function {
  std::string name;  // Ends in a hash of the text.
  std::string text;  // Without the prelude.
  std::vector<BufferId> operands{};
  std::vector<Number> numbers{};
  bool has_table = false;
  bool has_tiles = false;  // Of tensor cores or of attention.
  bool checks_indices = false;
  int threads = 0;
  int64_t shared_bytes = 0;

  size_t parameter_count() const { return 1 + (has_table ? 1 : operands.size() + numbers.size()); }
};

// The compiled functions of one plan.
struct Binary {
  std::string target;  // As NVRTC names it, such as sm_90 or compute_90; or an emulator.
  std::vector<std::string> images;  // One for each function, but one in all for the emulator.
};

Function print_function(const Plan& plan, const Launch& launch);

// What comes before the functions, for NVRTC or for the host's compiler.
std::string prelude_of(std::span<const Function> functions, bool is_emulated);

// Not proof against an adversary, but the same in every process.
uint64_t hash_of(std::string_view bytes);

}  // namespace fusewright::cuda
