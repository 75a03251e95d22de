#include "ir/limits.hpp"

#include <sys/sysinfo.h>

#include <algorithm>
#include <cstdlib>

namespace fusewright::core {
namespace {

// The number that starts a small file, or 0.
int64_t number_in_file(const char* path) {
  std::FILE* file = std::fopen(path, "re");
  if (file == nullptr) return 0;
  std::array<char, 32> digits{};
  const bool found = std::fgets(digits.data(), digits.size(), file) != nullptr;
  std::fclose(file);
  return found ? std::strtoll(digits.data(), nullptr, 10) : 0;
}

int64_t find_memory_limit() {
  struct sysinfo machine{};
  if (sysinfo(&machine) != 0) return INT64_MAX;
  auto memory = static_cast<int64_t>(machine.totalram * machine.mem_unit);
  const int64_t container = number_in_file("/sys/fs/cgroup/memory.max");
  if (container > 0) memory = std::min(memory, container);
  return memory + static_cast<int64_t>(machine.totalswap * machine.mem_unit);
}

}  // namespace

void check_type(fw_type type) {
  if (fw_dtype_name(type.dtype) == nullptr) fail("unknown element type ", type.dtype);
  if (type.rank > kMaxRank) fail("rank ", type.rank, " exceeds the limit of ", kMaxRank);
  const std::span<const int64_t> shape(type.dims, type.rank);
  int64_t elements = 1;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("the shape ", shape, " has a negative dimension");
    // Zeros are skipped, so that strides cannot overflow even in an empty tensor.
    if (extent == 0) continue;
    if (__builtin_mul_overflow(elements, extent, &elements) || elements > kMaxElements)
      fail("the shape ", shape, " is too large: it exceeds the limit of 2^56 elements");
  }
}

int64_t memory_limit() {
  static const int64_t limit = find_memory_limit();
  return limit;
}

}  // namespace fusewright::core
