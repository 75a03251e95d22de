// Rounding a matrix of weights to a few bits, with a scale for each block of a column.
#pragma once

#include <fusewright/types.hpp>

namespace fusewright::quantise {

struct BlockFormat {
  int64_t bits;
  int64_t size;

  // The code that stands for 0.
  int zero() const { return 1 << (bits - 1); }
};

struct Blocks {
  Tensor codes;   // uint8[columns, blocks, bytes of a block], the lowest bits first.
  Tensor scales;  // bfloat16[columns, blocks, 1].
  // Sums of squares: of the weights, and of what rounding changed. Not finite if a weight is not.
  double size = 0;
  double error = 0;
};

// `weights` are float32 or of a half type: [columns, depth] if `by_column`, else [depth, columns].
// The result lives as long as they do, so all of a model's programs share it.
Blocks rounded_blocks(const Tensor& weights, bool by_column, BlockFormat format);

}  // namespace fusewright::quantise
