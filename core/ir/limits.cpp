#include "ir/limits.hpp"

#include <fusewright/c/machine.h>
#include <sys/sysinfo.h>

#include "common/cgroups.hpp"

namespace fusewright::core {
namespace {

int64_t find_memory_limit() {
  struct sysinfo machine{};
  if (sysinfo(&machine) != 0) return INT64_MAX;
  auto memory = static_cast<int64_t>(machine.totalram * machine.mem_unit);
  const std::optional<double> container = cgroup_memory_bytes();
  if (container && *container < static_cast<double>(memory))
    memory = static_cast<int64_t>(*container);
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

double fw_cpu_quota() {
  static const double cores = fusewright::core::cgroup_cores().value_or(0);
  return cores;
}
