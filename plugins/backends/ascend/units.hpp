// The vector and cube units of a simulated core. They work on whole tiles, in the declared types.
#pragma once

#include "chip.hpp"
#include "kernel.hpp"

namespace fusewright::ascend {

// One step on one tile.
struct Work {
  const Kernel& kernel;
  const Step& step;
  const Box& box;
  const std::vector<Box>& regions;
};

// Applies one primitive by its reference semantics.
std::vector<Tensor> evaluate(const Kernel& kernel, std::string_view op,
                             const std::vector<Tensor>& operands, const Attrs& attrs = {});
Tensor converted(const Kernel& kernel, const Tensor& tile, DType to);

// The results' tiles. A reduction in parts gives its part in the accumulator's type, without the
// first operand of an Accumulate. Operands of a contraction pass through `l1`.
std::vector<Tensor> compute(const Work& work, const std::vector<View>& operands, const Chip& chip,
                            std::byte* l1);

// The least room in L1 that a contraction needs.
int64_t least_l1_bytes(const Work& work, const Chip& chip);

double estimate_cycles(const Work& work, const Chip& chip);

}  // namespace fusewright::ascend
