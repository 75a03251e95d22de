// What stages move and compute, from which a backend makes its price. It goes by the hints.
#pragma once

#include "lowering/ir/stage.hpp"

namespace fusewright::lowering {

struct Cost {
  double seconds = 0;
  int64_t bytes = 0;  // To and from memory that is not on chip.
  double flops = 0;
  bool accumulates = false;
  bool barrier = false;
};

// The bytes that the stages of one parallel loop move to and from memory that is not on chip.
int64_t traffic(const std::vector<PhasedStage>& group, const std::vector<Buffer>& buffers);
double flops(const Stage& stage);

}  // namespace fusewright::lowering
