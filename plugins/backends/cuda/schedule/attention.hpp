// Maps attention onto one kernel that never stores its scores.
#pragma once

#include "schedule/plan.hpp"

namespace fusewright::cuda {

// Nothing for a form that is better off as products and a softmax: gradients, a softmax whose
// statistics are wanted, wide heads, and many queries without tensor cores.
std::optional<Mapping> map_attention(const Stage& stage, const std::vector<Buffer>& buffers,
                                     int threads, const Choices& choices);

// The expression by which the epilogue reads that part of the attention, or `none`.
ExprId attention_result(const Stage& stage, int64_t part);

}  // namespace fusewright::cuda
