// Counts what a block's accesses would cost on a device. The nth accesses that the lanes of a warp
// make from one place in the code count as one instruction.
#pragma once

#include <map>

#include "runtime/device.hpp"

namespace fusewright::cuda {

class AccessLog {
public:
  // An access of shared memory gives its offset there.
  void add(const void* site, int thread, bool is_shared, uintptr_t address, int bytes);
  // Forgets the accesses.
  void count_into(AccessCounts& counts);

private:
  struct Access {
    int lane;
    uintptr_t address;
    int bytes;
  };
  // The site, whether it is of shared memory, the warp, and the count.
  using Instruction = std::tuple<const void*, bool, int, int>;

  static void count_global(const std::vector<Access>& accesses, AccessCounts& counts);
  static void count_shared(const std::vector<Access>& accesses, AccessCounts& counts);

  std::map<std::tuple<const void*, bool, int>, int> made_;  // By site, memory and thread.
  std::map<Instruction, std::vector<Access>> instructions_;
};

}  // namespace fusewright::cuda
