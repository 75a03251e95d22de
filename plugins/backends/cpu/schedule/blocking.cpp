#include "schedule/blocking.hpp"

#include <algorithm>

#include "schedule/padding.hpp"

namespace fusewright::cpu {
namespace {

// At one size. Only `m` is the hint where it is symbolic, and the others are typical.
struct ProductSize {
  int64_t batches;
  int64_t m;
  int64_t k;
  int64_t n;
  // What a block pays to fetch its share of each operand, as so many more rows and columns.
  double extra_rows = 4;
  double extra_columns = 2;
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
  return busiest * (1 + size.extra_rows / rows + size.extra_columns / block_n);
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

// `blocks` has its tiles already.
Blocks choose_blocks(Blocks blocks, const ProductSize& size, Extent m, Extent n, int64_t max_rows,
                     int64_t max_columns, const Hardware& hardware) {
  const bool is_fixed = !is_symbolic(m);
  const int64_t typical_m = typical(m);
  Blocks best;
  double least = 0;
  for (int64_t rows = max_rows; rows >= 2 * blocks.tile_rows || best.max_block_m == 0; rows /= 2) {
    blocks.max_block_m = is_fixed ? even_step(size.m, rows, blocks.tile_rows)
                                  : round_up(std::max<int64_t>(rows, 1), blocks.tile_rows);
    for (int64_t columns = max_columns; columns > 0; columns -= blocks.panel_width) {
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

BufferId add_on_chip(std::vector<Buffer>& buffers, DType dtype, int64_t elements) {
  buffers.push_back({.kind = Buffer::Kind::OnChip, .dtype = dtype, .elements = elements});
  return static_cast<BufferId>(buffers.size() - 1);
}

// Of one instruction's multiply-adds, for a step of one row.
double lanes_in_a_cycle(int64_t element_bytes, const Hardware& hardware) {
  return static_cast<double>(hardware.vector_bytes) / element_bytes * (hardware.fma ? 1.8 : 0.9);
}

// Only if all rows are in one tile, so that equal rows always give equal results.
int64_t banks_for(Extent m, int64_t vectors) {
  const int64_t rows = m.number().value_or(sums_in_flight);
  return rows < sums_in_flight ? std::max<int64_t>(sums_in_flight / (rows * vectors), 1) : 1;
}

int64_t last_panel_width(Extent n, int64_t width, int64_t lanes) {
  if (is_symbolic(n)) return 0;
  const int64_t last = round_up(n.hint() % width, lanes);
  return (width - last) * max_columns_for_each_spared >= n.hint() ? last : 0;
}

Blocks float_blocks(const Stage& stage, ProductSize size, std::vector<Buffer>& buffers,
                    const Hardware& hardware) {
  const Product& product = *stage.product();
  const int64_t element_bytes = bytes_of(product.accumulator);
  const bool copies_left = has_far_steps(stage) && can_copy_left(stage);
  if (copies_left) size.extra_columns = 12;
  Blocks blocks;
  const bool is_constant =
      buffers[stage.body[product.right.value].buffer].kind == Buffer::Kind::Prepared;
  blocks.panel_width = (is_constant ? constant_panel_width : panel_width)(stage.extent(product.n),
                                                                          element_bytes, hardware);
  const int64_t panel_bytes = blocks.panel_width * element_bytes;
  const int64_t vectors = panel_bytes / hardware.vector_bytes;
  blocks.tile_rows = tile_rows(blocks.panel_width, element_bytes, hardware);
  blocks.last_panel_width = last_panel_width(stage.extent(product.n), blocks.panel_width,
                                             hardware.vector_bytes / element_bytes);
  blocks.banks = banks_for(stage.extent(product.m), vectors);
  blocks.block_k =
      std::max<int64_t>(hardware.l1_bytes * 3 / 4 / panel_bytes, 256) / 4 * 4 * blocks.banks;
  blocks.method = text(product.accumulator, " by ", hardware.dots.floats);
  blocks.speed = lanes_in_a_cycle(element_bytes, hardware);

  // Each block copies its own rows, so it pays to give some of the cache to wider blocks.
  const int64_t more_columns = copies_left ? max_block_n : 0;
  const int64_t row_bytes = (std::min(size.k, blocks.block_k) + more_columns) * element_bytes;
  int64_t max_rows = std::min<int64_t>(hardware.l2_bytes * 5 / 8 / row_bytes, max_block_m);
  int64_t max_columns = max_block_n + more_columns;
  const Extent right_step = stage.body[product.right.value].index.scale_of(product.k.back());
  if (typical(right_step) * element_bytes >= min_streamed_row_bytes) {
    blocks.block_k = streamed_rows;
    blocks.banks = 1;
    max_rows = max_rows_without_packing;
    max_columns = stage.extent(product.m) == 1 ? max_streamed_row : max_streamed_block_n;
    size.extra_columns = max_columns;
  }
  blocks = choose_blocks(blocks, size, stage.extent(product.m), stage.extent(product.n), max_rows,
                         max_columns, hardware);
  blocks.tile = add_on_chip(buffers, product.accumulator, blocks.max_block_m * blocks.block_n);
  if (stage.body[product.left.value].guard != none) {
    const int64_t run = round_up(std::min(size.k, blocks.block_k), patch_unit);
    blocks.patches = add_on_chip(buffers, product.accumulator, blocks.max_block_m * run);
  }
  if (copies_left) {
    const Extent k = stage.body.space.iterations(product.k);
    blocks.left_copy = add_on_chip(
        buffers, product.accumulator,
        blocks.max_block_m * std::min(k.number().value_or(blocks.block_k), blocks.block_k));
  }
  return blocks;
}

std::string_view instruction_for(const NarrowFormat& format, const DotInstructions& dots) {
  if (format.left == DType::Float32) return dots.floats;
  if (format.left == DType::BFloat16) return dots.bfloats;
  if (format.left == DType::Int16) return dots.shorts;
  return dots.bytes.empty() ? dots.small_bytes : dots.bytes;
}

std::string narrow_method(const NarrowFormat& format, std::string_view instruction) {
  const bool has_bytes = format.sums != NarrowFormat::Sums::Floats && format.bits < 16;
  const bool has_blocks = format.sums == NarrowFormat::Sums::ScaledIntegers;
  return text(has_bytes ? "int8" : text(format.left), has_blocks ? " blocks" : "", " x ",
              format.bits == 16 ? text(format.codes) : text("int", format.bits), " by ",
              instruction);
}

Blocks narrow_blocks(const Stage& stage, const NarrowFormat& format, ProductSize size,
                     std::vector<Buffer>& buffers, const Hardware& hardware) {
  const Product& product = *stage.product();
  const Extent m = stage.extent(product.m);
  const std::string_view instruction = instruction_for(format, hardware.dots);
  const bool has_integers = format.sums != NarrowFormat::Sums::Floats;
  const bool takes_one = has_integers ? instruction == hardware.dots.bytes : hardware.fma;
  Blocks blocks{.block_k = format.depth, .panel_width = format.width, .narrow = format};
  const int64_t vectors = 4 * format.width / hardware.vector_bytes;
  // Two more registers hold a left word, and a mask or a product. Some instructions need all three.
  const bool is_cramped = !hardware.fma || (format.step() == 4 && !takes_one);
  const int64_t accumulators = hardware.vector_registers - vectors - (is_cramped ? 4 : 2);
  blocks.tile_rows = std::min<int64_t>(accumulators / vectors, 12) / 2 * 2;
  if (!has_integers) blocks.banks = banks_for(m, vectors);
  blocks.method = narrow_method(format, instruction);
  blocks.speed =
      lanes_in_a_cycle(4, hardware) * format.step() / (takes_one || !has_integers ? 1 : 2);

  size.extra_rows = 8;
  size.extra_columns = format.sums == NarrowFormat::Sums::ScaledIntegers ? 24 : 8;
  const int64_t max_rows = std::clamp(hardware.l2_bytes / 2 / format.row_bytes,
                                      max_narrow_block_m / 2, max_narrow_block_m);
  blocks = choose_blocks(blocks, size, m, stage.extent(product.n), max_rows, max_narrow_block_n,
                         hardware);
  blocks.tile = add_on_chip(buffers, product.accumulator, blocks.max_block_m * blocks.block_n);
  blocks.left_copy = add_on_chip(buffers, DType::UInt8, blocks.max_block_m * format.row_bytes);
  if (format.step() == 1 && m.number().value_or(INT64_MAX) > max_rows_unpacked_in_registers) {
    int64_t groups = max_unpacked_rows / format.group;
    while (format.groups() % groups != 0) --groups;
    blocks.block_k = groups * format.group;
    blocks.unpacked = add_on_chip(buffers, DType::Float32, blocks.block_k * format.width);
  }
  return blocks;
}

}  // namespace

bool has_far_steps(const Stage& stage) {
  const Product& product = *stage.product();
  const Expr& load = left_load(stage);
  return typical(stage.extent(product.n)) >= min_columns_for_copying &&
         typical(load.index.scale_of(product.k.back())) * bytes_of(load.dtype) >=
             min_far_step_bytes;
}

bool can_copy_left(const Stage& stage) {
  const Product& product = *stage.product();
  return product.k.size() == 1 && stage.body.space.lane_stride(stage.body[product.left.value].index,
                                                               product.m, INT64_MAX) == 1;
}

int64_t panel_width(Extent n, int64_t element_bytes, const Hardware& hardware) {
  const int64_t lanes = hardware.vector_bytes / element_bytes;
  if (typical(n) <= lanes) return lanes;
  const bool wide = divides(4 * lanes, n) || typical(n) >= 24 * lanes;
  return (hardware.vector_registers >= 32 && wide ? 4 : 2) * lanes;
}

int64_t constant_panel_width(Extent n, int64_t element_bytes, const Hardware& hardware) {
  const int64_t lanes = hardware.vector_bytes / element_bytes;
  const int64_t usual = panel_width(n, element_bytes, hardware);
  if (is_symbolic(n) || !hardware.fma) return usual;
  const int64_t vectors = ceil_div(n.hint(), lanes);
  // A last panel of one vector would load a factor for each multiply-add.
  const bool leaves_one =
      usual == 2 * lanes && vectors % 2 == 1 && vectors <= max_vectors_in_threes;
  return leaves_one && vectors % 3 != 1 ? 3 * lanes : usual;
}

int64_t tile_rows(int64_t width, int64_t element_bytes, const Hardware& hardware) {
  const int64_t vectors = width * element_bytes / hardware.vector_bytes;
  // The other registers hold a row of the panel, an element of the left operand and a product.
  const int64_t accumulators = hardware.vector_registers - vectors - (hardware.fma ? 1 : 3);
  return std::min<int64_t>(accumulators / vectors, 8);
}

void block_product(ScheduledStage& stage, const NarrowFormat* narrow, std::vector<Buffer>& buffers,
                   const Hardware& hardware) {
  const Product& product = *stage.product();
  IndexSpace& space = stage.body.space;
  const Extent m = stage.extent(product.m);
  const Extent n = stage.extent(product.n);
  const ProductSize size{space.iterations(stage.loops).hint(), m.hint(),
                         typical(space.iterations(product.k)), typical(n)};
  Blocks& blocks = stage.blocks = narrow != nullptr
                                      ? narrow_blocks(stage, *narrow, size, buffers, hardware)
                                      : float_blocks(stage, size, buffers, hardware);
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
