#include "schedule/blocking.hpp"

#include <algorithm>

namespace fusewright::cpu {
namespace {

// At one size. Only `m` is the hint where it is symbolic, and the others are typical.
struct ProductSize {
  int64_t batches;
  int64_t m;
  int64_t k;
  int64_t n;
  int64_t element_bytes;
  bool copies_left;
};

// The largest step of at most about `limit`, and a multiple of `unit`, that cuts `total` evenly.
template <class Number>
Number even_step(Number total, int64_t limit, int64_t unit) {
  return round_up(ceil_div(total, ceil_div(total, std::max(limit, unit))), unit);
}

// The time of the busiest core, in multiply-adds, when blocks go to whichever core is free.
double estimate(const ProductSize& size, int64_t block_m, int64_t block_n,
                const Hardware& hardware) {
  const int64_t rows = std::min(block_m, size.m);
  const auto whole = static_cast<double>(size.batches) * size.m * size.n;
  const int64_t tasks = size.batches * ceil_div(size.m, rows) * ceil_div(size.n, block_n);
  const double task = whole / tasks;
  // Cores rarely finish together: on average they wait for a part of the last task.
  const double busiest = (ceil_div(tasks, hardware.cores) + (hardware.cores > 1 ? 0.25 : 0)) * task;
  // Each block fetches its own share of both operands.
  return busiest * (1 + 4.0 / rows + (size.copies_left ? 12.0 : 2.0) / block_n);
}

// For symbolic rows: the time for each row, summed over sizes around the hint, which counts most.
double estimate_around(ProductSize size, int64_t typical_m, const Blocks& blocks,
                       const Hardware& hardware) {
  const int64_t hint = size.m;
  double sum = 0;
  for (const int64_t m : {ceil_div(hint, 4), hint, hint, hint, 4 * hint, typical_m}) {
    size.m = m;
    sum += estimate(size, even_step(m, blocks.max_block_m, blocks.tile_rows), blocks.block_n,
                    hardware) /
           m;
  }
  return sum;
}

Blocks choose_blocks(const ProductSize& size, Extent m, Extent n, const Hardware& hardware) {
  Blocks blocks;
  blocks.panel_width = panel_width(n, size.element_bytes, hardware);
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
  const bool is_fixed = !is_symbolic(m);
  const int64_t typical_m = typical(m);
  Blocks best;
  double least = 0;
  for (int64_t rows = max_rows; rows >= 2 * blocks.tile_rows || best.max_block_m == 0; rows /= 2) {
    blocks.max_block_m = is_fixed ? even_step(size.m, rows, blocks.tile_rows)
                                  : round_up(std::max<int64_t>(rows, 1), blocks.tile_rows);
    for (int64_t columns = max_block_n + more_columns; columns > 0; columns -= blocks.panel_width) {
      blocks.block_n = is_symbolic(n) ? columns : even_step(size.n, columns, blocks.panel_width);
      const double time = is_fixed ? estimate(size, blocks.max_block_m, blocks.block_n, hardware)
                                   : estimate_around(size, typical_m, blocks, hardware);
      if (best.max_block_m != 0 && time >= least) continue;
      best = blocks;
      least = time;
    }
  }
  best.block_m = is_fixed ? best.max_block_m : even_step(m, best.max_block_m, best.tile_rows);
  return best;
}

// Whether a register tile would take each of its steps in a cache line far from the last.
bool lies_by_columns(const Stage& stage) {
  const Product& product = *stage.product();
  const IndexSpace& space = stage.body.space;
  const Expr& load = stage.body[product.left.value];
  if (product.k.size() > 1 || space.lane_stride(load.index, product.m, INT64_MAX) != 1)
    return false;
  return typical(load.index.scale_of(product.k[0])) * bytes_of(load.dtype) >= min_far_step_bytes;
}

BufferId add_on_chip(std::vector<Buffer>& buffers, DType dtype, int64_t elements) {
  buffers.push_back({.kind = Buffer::Kind::OnChip, .dtype = dtype, .elements = elements});
  return static_cast<BufferId>(buffers.size() - 1);
}

}  // namespace

int64_t panel_width(Extent n, int64_t element_bytes, const Hardware& hardware) {
  const int64_t lanes = hardware.vector_bytes / element_bytes;
  if (typical(n) <= lanes) return lanes;
  const bool wide = divides(4 * lanes, n) || typical(n) >= 24 * lanes;
  return (hardware.vector_registers >= 32 && wide ? 4 : 2) * lanes;
}

void block_product(ScheduledStage& stage, std::vector<Buffer>& buffers, const Hardware& hardware) {
  const Product& product = *stage.product();
  IndexSpace& space = stage.body.space;
  const Extent m = stage.extent(product.m);
  const Extent n = stage.extent(product.n);
  const Extent k = space.iterations(product.k);
  const ProductSize size{space.iterations(stage.loops).hint(),
                         m.hint(),
                         typical(k),
                         typical(n),
                         bytes_of(product.accumulator),
                         typical(n) >= min_columns_for_copying && lies_by_columns(stage)};
  Blocks& blocks = stage.blocks = choose_blocks(size, m, n, hardware);
  blocks.tile = add_on_chip(buffers, product.accumulator, blocks.max_block_m * blocks.block_n);
  if (size.copies_left) {
    blocks.left_copy = add_on_chip(
        buffers, product.accumulator,
        blocks.max_block_m * std::min(k.number().value_or(blocks.block_k), blocks.block_k));
  }
  blocks.m_block = space.add_var(ceil_div(m, blocks.max_block_m));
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
