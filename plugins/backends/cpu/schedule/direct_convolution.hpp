// Convolutions with too few channels in a group to fill the tiles of a product: depthwise ones,
// narrow groups, and the first and last layers of a network. Each becomes one sum over its windows,
// whose loops are jammed.
//
// Vectors run across the channels of an image that has them last. Over an image that lies by
// planes, they run along its rows.
#pragma once

#include "lowering/build/rules.hpp"
#include "schedule/schedule.hpp"

namespace fusewright::cpu {

// Whether neighbours along the last axis are neighbours in the memory that `x` is computed from.
bool lies_by_planes(Value x);

// Nothing if a product is quicker.
std::optional<Value> convolve_directly(Node convolution, const Values& operands, Marks& marks,
                                       const KernelOptions& options);

}  // namespace fusewright::cpu
