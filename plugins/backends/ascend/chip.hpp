// The description of a simulated chip.
#pragma once

#include <cstdint>
#include <string>

namespace fusewright::ascend {

struct Chip {
  int64_t cores = 0;
  int64_t ub_bytes = 0;
  int64_t l1_bytes = 0;
  int64_t alignment = 0;
  // The rest affects the time estimate, and through it the tiles, but never a type.
  int64_t vector_bytes = 0;
  int64_t cube_multiply_adds = 0;
  bool float16_cube = false;
  bool float16_max_min_reduction = false;
  bool float16_exp_log_compare = false;
  double clock_hz = 0;
  double bytes_per_second = 0;
  double launch_seconds = 0;

  int64_t aligned(int64_t bytes) const { return (bytes + alignment - 1) / alignment * alignment; }
};

// `name` is that of an installed chip, or a path relative to `directory`.
Chip read_chip(const std::string& name, const std::string& directory);

}  // namespace fusewright::ascend
