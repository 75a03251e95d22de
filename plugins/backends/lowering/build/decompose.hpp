// Step 1: rewrites a kernel in the few forms that have loops of their own.
//
// Afterwards it has no Conv, ArgReduce or Accumulate; each MatMul is of float32 or float64, and
// wide enough to gain from tiles; and its inputs and outputs have the shape of their layout.
//
//     Conv(x, w)  =>  Transpose(MatMul(Reshape(Window(Pad(x))), Transpose(w)))
#pragma once

#include "lowering/build/rules.hpp"

namespace fusewright::lowering {

// How a value of rank 3 or more lies in memory between two kernels.
enum class Layout { RowMajor, ChannelsLast };

// One for each input and each output of a kernel; or empty if all are row-major.
struct Layouts {
  std::vector<Layout> inputs{};
  std::vector<Layout> outputs{};
};

// A copy, or null if the kernel needs no change.
OwnedGraph decompose(Graph kernel, const Layouts& layouts, Rules& rules, Marks& marks);

// The input of a convolution, spread out and padded, with its channels last.
Value padded_input(Value x, AttrsView attrs);
Value channels_first(Value x);

}  // namespace fusewright::lowering
