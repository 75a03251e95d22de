#include "lowering/blocking.hpp"

#include <algorithm>

namespace fusewright::lowering {
namespace {

constexpr int64_t max_block_columns = 128;

// The largest step of at most about `limit`, and a multiple of `unit`, that cuts `total` evenly.
int64_t even_step(int64_t total, int64_t limit, int64_t unit) {
  return round_up(ceil_div(total, ceil_div(total, std::max(limit, unit))), unit);
}

// The time of the busiest core, in multiply-adds, when blocks go to whichever core is free.
double estimate(const ProductSize& size, const Contraction& blocks, const Hardware& hardware) {
  const int64_t rows = std::min(blocks.block_rows, size.rows);
  const int64_t columns = blocks.block_columns;
  const auto whole = static_cast<double>(size.batches) * size.rows * size.columns;
  const int64_t tasks = size.batches * ceil_div(size.rows, rows) * ceil_div(size.columns, columns);
  const double task = whole / tasks;
  // Cores rarely finish together: on average they wait for a part of the last task.
  const double busiest = (ceil_div(tasks, hardware.cores) + (hardware.cores > 1 ? 0.25 : 0)) * task;
  // Each block fetches its own share of both operands.
  return busiest * (1 + 4.0 / rows + (size.copies_left ? 12.0 : 2.0) / columns);
}

}  // namespace

int64_t panel_width(const ProductSize& size, const Hardware& hardware) {
  const int64_t lanes = hardware.vector_bytes / size.element_bytes;
  if (size.columns <= lanes) return lanes;
  const bool wide = size.columns % (4 * lanes) == 0 || size.columns >= 24 * lanes;
  return (hardware.vector_registers >= 32 && wide ? 4 : 2) * lanes;
}

Contraction choose_blocks(const ProductSize& size, const Hardware& hardware) {
  Contraction blocks;
  blocks.panel_width = panel_width(size, hardware);
  const int64_t panel_bytes = blocks.panel_width * size.element_bytes;
  const int64_t vectors = panel_bytes / hardware.vector_bytes;
  // The other registers hold a row of the panel, an element of the left operand and a product.
  const int64_t accumulators = hardware.vector_registers - vectors - (hardware.fma ? 1 : 3);
  blocks.tile_rows = std::min<int64_t>(accumulators / vectors, 8);
  blocks.block_depth = std::max<int64_t>(hardware.l1_bytes * 3 / 4 / panel_bytes, 256) / 4 * 4;

  // Each block copies its own rows, so it pays to give some of the cache to wider blocks.
  const int64_t more_columns = size.copies_left ? max_block_columns : 0;
  const int64_t row_bytes =
      (std::min(size.depth, blocks.block_depth) + more_columns) * size.element_bytes;
  const int64_t max_rows = std::min<int64_t>(hardware.l2_bytes * 5 / 8 / row_bytes, 256);
  Contraction best;
  for (int64_t rows = max_rows; rows >= 2 * blocks.tile_rows || best.block_rows == 0; rows /= 2) {
    blocks.block_rows = even_step(size.rows, rows, blocks.tile_rows);
    for (int64_t columns = max_block_columns + more_columns; columns > 0;
         columns -= blocks.panel_width) {
      blocks.block_columns = even_step(size.columns, columns, blocks.panel_width);
      if (best.block_rows == 0 ||
          estimate(size, blocks, hardware) < estimate(size, best, hardware)) {
        best = blocks;
      }
    }
  }
  return best;
}

}  // namespace fusewright::lowering
