#include "schedule/blocking.hpp"

#include <algorithm>

namespace fusewright::cpu {
namespace {

struct ProductSize {
  int64_t batches;
  int64_t m;
  int64_t k;
  int64_t n;
  int64_t element_bytes;
  bool copies_left;
};

// The largest step of at most about `limit`, and a multiple of `unit`, that cuts `total` evenly.
int64_t even_step(int64_t total, int64_t limit, int64_t unit) {
  return round_up(ceil_div(total, ceil_div(total, std::max(limit, unit))), unit);
}

// The time of the busiest core, in multiply-adds, when blocks go to whichever core is free.
double estimate(const ProductSize& size, const Blocks& blocks, const Hardware& hardware) {
  const int64_t rows = std::min(blocks.block_m, size.m);
  const int64_t columns = blocks.block_n;
  const auto whole = static_cast<double>(size.batches) * size.m * size.n;
  const int64_t tasks = size.batches * ceil_div(size.m, rows) * ceil_div(size.n, columns);
  const double task = whole / tasks;
  // Cores rarely finish together: on average they wait for a part of the last task.
  const double busiest = (ceil_div(tasks, hardware.cores) + (hardware.cores > 1 ? 0.25 : 0)) * task;
  // Each block fetches its own share of both operands.
  return busiest * (1 + 4.0 / rows + (size.copies_left ? 12.0 : 2.0) / columns);
}

Blocks choose_blocks(const ProductSize& size, const Hardware& hardware) {
  Blocks blocks;
  blocks.panel_width = panel_width(size.n, size.element_bytes, hardware);
  const int64_t panel_bytes = blocks.panel_width * size.element_bytes;
  const int64_t vectors = panel_bytes / hardware.vector_bytes;
  // The other registers hold a row of the panel, an element of the left operand and a product.
  const int64_t accumulators = hardware.vector_registers - vectors - (hardware.fma ? 1 : 3);
  blocks.tile_rows = std::min<int64_t>(accumulators / vectors, 8);
  blocks.block_k = std::max<int64_t>(hardware.l1_bytes * 3 / 4 / panel_bytes, 256) / 4 * 4;

  // Each block copies its own rows, so it pays to give some of the cache to wider blocks.
  const int64_t more_columns = size.copies_left ? max_block_n : 0;
  const int64_t row_bytes = (std::min(size.k, blocks.block_k) + more_columns) * size.element_bytes;
  const int64_t max_rows = std::min<int64_t>(hardware.l2_bytes * 5 / 8 / row_bytes, max_block_m);
  Blocks best;
  for (int64_t rows = max_rows; rows >= 2 * blocks.tile_rows || best.block_m == 0; rows /= 2) {
    blocks.block_m = even_step(size.m, rows, blocks.tile_rows);
    for (int64_t columns = max_block_n + more_columns; columns > 0; columns -= blocks.panel_width) {
      blocks.block_n = even_step(size.n, columns, blocks.panel_width);
      if (best.block_m == 0 || estimate(size, blocks, hardware) < estimate(size, best, hardware)) {
        best = blocks;
      }
    }
  }
  return best;
}

// Whether a register tile would take each of its steps in a cache line far from the last.
bool lies_by_columns(const Stage& stage) {
  const Product& product = *stage.product();
  const IndexSpace& space = stage.body.space;
  const Expr& load = stage.body[product.left.value];
  if (product.k.size() > 1 || space.lane_stride(load.index, product.m, INT64_MAX) != 1)
    return false;
  return load.index.scale_of(product.k[0]) * bytes_of(load.dtype) >= min_far_step_bytes;
}

BufferId add_on_chip(std::vector<Buffer>& buffers, DType dtype, int64_t elements) {
  buffers.push_back({.kind = Buffer::Kind::OnChip, .dtype = dtype, .elements = elements});
  return static_cast<BufferId>(buffers.size() - 1);
}

}  // namespace

int64_t panel_width(int64_t n, int64_t element_bytes, const Hardware& hardware) {
  const int64_t lanes = hardware.vector_bytes / element_bytes;
  if (n <= lanes) return lanes;
  const bool wide = n % (4 * lanes) == 0 || n >= 24 * lanes;
  return (hardware.vector_registers >= 32 && wide ? 4 : 2) * lanes;
}

void block_product(ScheduledStage& stage, std::vector<Buffer>& buffers, const Hardware& hardware) {
  const Product& product = *stage.product();
  IndexSpace& space = stage.body.space;
  const int64_t m = stage.extent(product.m);
  const int64_t n = stage.extent(product.n);
  const ProductSize size{
      space.iterations(stage.loops), m,
      space.iterations(product.k),   n,
      bytes_of(product.accumulator), n >= min_columns_for_copying && lies_by_columns(stage)};
  Blocks& blocks = stage.blocks = choose_blocks(size, hardware);
  blocks.tile = add_on_chip(buffers, product.accumulator, blocks.block_m * blocks.block_n);
  if (size.copies_left) {
    blocks.left_copy = add_on_chip(buffers, product.accumulator,
                                   blocks.block_m * std::min(size.k, blocks.block_k));
  }
  blocks.m_block = space.add_var(ceil_div(m, blocks.block_m));
  blocks.n_block = space.add_var(ceil_div(n, blocks.block_n));
  stage.loops.insert(stage.loops.end(), {blocks.m_block, blocks.n_block});
  stage.blocking = space[blocks.m_block].vars | space[blocks.n_block].vars;

  const ExprId result = stage.product_result();
  if (result == none) return;
  const AffineExpr row =
      AffineExpr::of(product.m) - AffineExpr::of(blocks.m_block) * blocks.block_m;
  const AffineExpr column =
      AffineExpr::of(product.n) - AffineExpr::of(blocks.n_block) * blocks.block_n;
  Expr& load = stage.body[result];
  load.kind = Expr::Kind::Load;
  load.buffer = blocks.tile;
  load.index = row * blocks.block_n + column;
  stage.find_live();
}

}  // namespace fusewright::cpu
