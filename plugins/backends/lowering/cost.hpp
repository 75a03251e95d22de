// What a lowered kernel moves and computes, and how long that should take.
#pragma once

#include "lowering/kernel.hpp"

namespace fusewright::lowering {

struct Speeds {
  double cycles_per_second;
  double bytes_per_second;
  double launch_seconds;
  double barrier_seconds;
};

struct Cost {
  double seconds = 0;
  int64_t bytes = 0;  // To and from memory that all cores share.
  double flops = 0;
  bool accumulates = false;
  bool barrier = false;
};

// Bytes to and from memory that all cores share.
int64_t traffic(const Group& group, const std::vector<Buffer>& buffers);
double flops(const Stage& stage);

Cost estimate(const Kernel& kernel, const Hardware& hardware, const Speeds& speeds);

// A few words, such as "stitched rows".
std::string schedule_name(const Kernel& kernel);

}  // namespace fusewright::lowering
