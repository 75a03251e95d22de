// A transposed convolution as ordinary ones, which multiply none of the zeros between its pixels.
//
// With an input dilation of s, the results at s*q + r meet only every s-th weight, and the same
// pixels for each r. So the s phases r are more output channels of one convolution over q, with a
// kernel s times shorter. If s does not divide the kernel, the later phases have one tap fewer, and
// are a convolution of their own.
#pragma once

#include "lowering/build/rules.hpp"

namespace fusewright::lowering {

// Rewrites a Conv that has no input dilation.
using ConvolutionRewriter = std::function<Value(Node)>;

bool has_phases(Node convolution);

// The result of `convolution` on these copies of its operands, with its channels last.
Value convolve_by_phases(Node convolution, const Values& operands, Marks& marks,
                         const ConvolutionRewriter& rewrite);

}  // namespace fusewright::lowering
