// What code generation needs to know of a processor.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "jit/dot_instructions.hpp"

namespace fusewright::cpu {

struct Machine {
  std::string triple, cpu, features;  // In LLVM's spelling.
  int vector_bytes = 16;
  int vector_registers = 16;
  bool fma = false;
  // A masked store of narrower lanes is microcode, or a branch for each.
  int64_t least_masked_store_bytes = INT64_MAX;
  int64_t l1_bytes = 0, l2_bytes = 0, l3_bytes = 0;
  // On Skylake's servers, one core's stores round the caches are slower than prefetched ones.
  bool streams_slowly = false;
  bool runs_here = false;
  // Whether one plain run of loads is quicker without prefetches.
  bool follows_streams = false;
  DotInstructions dots{};

  bool is_x86() const { return triple.starts_with("x86_64"); }
  bool has(std::string_view feature) const;  // Such as "f16c".
};

// `isa` is a value of the backend's option. The cache sizes are always this computer's.
Machine machine_named(const std::string& isa);

}  // namespace fusewright::cpu
