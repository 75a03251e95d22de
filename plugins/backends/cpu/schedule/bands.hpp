// A 1x1 convolution whose own kernel makes its image multiplies that band by band. So one task can
// make a band, by a depthwise convolution, a gate or a norm, and use it while it is in the cache.
#pragma once

#include "schedule/schedule.hpp"

namespace fusewright::cpu {

// As Rules::rewrite_convolution.
std::optional<Value> convolve_in_bands(Node convolution, const Values& operands, Marks& marks,
                                       const Hardware& hardware);

}  // namespace fusewright::cpu
