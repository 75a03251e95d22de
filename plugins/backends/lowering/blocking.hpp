// Cuts a matrix product into blocks for the cores and the caches, and tiles for the registers.
#pragma once

#include "lowering/kernel.hpp"

namespace fusewright::lowering {

struct ProductSize {
  int64_t batches;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  int64_t element_bytes;
  bool copies_left = false;
};

// It does not depend on the rows, so that all lengths of input share the packed weights.
int64_t panel_width(const ProductSize& size, const Hardware& hardware);

// Fills in the sizes of a Contraction.
Contraction choose_blocks(const ProductSize& size, const Hardware& hardware);

}  // namespace fusewright::lowering
