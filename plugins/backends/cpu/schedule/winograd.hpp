// 3x3 convolutions with fewer multiplications: tiles of the input and the weights are transformed,
// multiplied point by point across the channels, and transformed back. Integers take tiles of
// 2, in 16 bits and exactly, where no instruction multiplies bytes.
#pragma once

#include "schedule/packing.hpp"
#include "schedule/schedule.hpp"

namespace fusewright::cpu {

// Nothing if the convolution is of another kind, or a direct product would be as quick.
std::optional<Value> convolve_by_winograd(Node convolution, const Values& operands, Marks& marks,
                                          Packer& packer, const KernelOptions& options);

}  // namespace fusewright::cpu
