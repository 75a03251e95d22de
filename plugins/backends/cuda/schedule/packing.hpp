// Constant weights are stored with their depth innermost, which suits every schedule of a product.
#pragma once

#include "schedule/plan.hpp"

namespace fusewright::cuda {

// The load of the right operand from the largest buffer: the weights, rather than their scales.
ExprId weights_of(const Stage& stage, const std::vector<Buffer>& buffers);

// If they lie otherwise, lets the stage read a new buffer, the last, and says how to fill that.
std::optional<Packing> pack_weights(Stage& stage, std::vector<Buffer>& buffers,
                                    const Choices& choices);

}  // namespace fusewright::cuda
