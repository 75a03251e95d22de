// A kernel's stages with the CPU's schedule: all that the emitter needs.
#pragma once

#include <map>
#include <memory>
#include <set>

#include "jit/dot_instructions.hpp"
#include "lowering/ir/stage.hpp"
#include "schedule/narrow_format.hpp"
#include "schedule/tuning.hpp"

namespace fusewright::cpu {

using namespace lowering;

// What the schedules need to know of the processor.
struct Hardware {
  int64_t cores = 1;
  int64_t vector_bytes = 16;
  int64_t vector_registers = 16;
  bool fma = false;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int64_t l3_bytes = 8 << 20;
  bool streams = true;  // Whether stores round the caches are the quicker kind.
  DotInstructions dots{};
  // Whether a scale that many weights share may multiply their sum instead.
  bool factors_scales = false;
  // Whether float32 weights that a half type holds exactly may be kept in it.
  bool halves_weights = false;

  // The most that one buffer of a task may take.
  int64_t max_scratch_bytes() const { return 2 * l2_bytes; }
};

struct NarrowWeights;

// A constant matrix, or a batch of them, to be copied into panels: [batch][panel][k][n].
struct Packing {
  Tensor source;
  int64_t bytes = 0;  // Of the panels.
  // Where an element lies in the source: the sum of one entry of each list.
  Ints batches{};
  Ints rows{};
  Ints columns{};
  int64_t panel_width = 0;
  DType dtype = DType::Float32;
  // If there are any: for each batch, the weights of a sum over that element and the next few.
  std::vector<double> filter_transform{};
  // If not null, this says all but `bytes`.
  std::shared_ptr<const NarrowWeights> narrow{};
};

// A long run of a padded operand is cut at multiples of this, so that its copies are whole vectors.
constexpr int64_t patch_unit = 16;

// A product is computed a block at a time, into `tile`, from which the epilogue reads it.
struct Blocks {
  AtomId m_block = none;
  AtomId n_block = none;
  Extent block_m = 0;       // A multiple of `tile_rows`.
  int64_t max_block_m = 0;  // What the buffers have room for.
  int64_t block_n = 0;
  int64_t block_k = 0;
  int64_t tile_rows = 0;  // The part of a block that is kept in registers, for one panel.
  int64_t panel_width = 0;
  int64_t last_panel_width = 0;  // The part of the last panel that is multiplied, if not all.
  int64_t banks = 1;             // Sets of sums in a tile of floats.
  BufferId tile = none;
  // The epilogue's load from `tile`, if whole tiles skip that and finish in their registers.
  ExprId in_registers = none;
  // If the left operand lies by columns, each block of it is copied here, as [tile][k][m].
  // With narrow weights it is always copied, as their format says.
  BufferId left_copy = none;
  // If the left operand has a guard: for the runs of its rows that reach into the padding.
  BufferId patches = none;
  std::optional<NarrowFormat> narrow{};
  // If many rows meet narrow weights as floats, `block_k` rows of a panel are unpacked here.
  BufferId unpacked = none;
  // Accesses of the epilogue whose lines are fetched while the tiles multiply.
  std::vector<std::pair<BufferId, AffineExpr>> fetched{};
  // The operands' types and the instruction, and its multiply-adds in a cycle.
  std::string method{};
  double speed = 1;
};

// Attention takes some rows in each task, and their keys a block at a time.
struct KeyBlocks {
  AtomId m_block = none;
  int64_t rows = 0;
  int64_t keys = 0;
  bool has_few_rows = false;
  // With few rows: a loop over heads that share their keys, whose rows a task takes together.
  AtomId sharers = none;
  // Each block is first tested for whether the mask hides all of it.
  bool skips = false;
  // Parts of the score that are computed along the keys, and then transposed.
  std::vector<ExprId> transposed;
  BufferId workspace = none;
};

// A part of a long loop body. The last one also runs the statements.
struct FissionedLoop {
  std::vector<ExprId> fetched;  // Kept by an earlier loop.
  std::vector<ExprId> computed;
  std::vector<ExprId> kept;
  ExprId begins = none;  // An Erf, which is too long for one loop. The next finishes it first.
};

// Neighbouring iterations of a parallel loop that run as one, and so share their loads.
struct Jam {
  AtomId var = none;
  int copies = 1;
  // The innermost loop, a serial one, if it is written out too.
  AtomId unrolled = none;
  // The order of the pairs of a copy and a step: by copy * copy_weight + step * step_weight, and
  // then by copy. A sliding window's weights bring together the pairs that read one element.
  struct Order {
    int64_t copy_weight = 0;
    int64_t step_weight = 1;
    bool operator==(const Order&) const = default;
  } order{};
};

// The stage after a sum of products, if it runs on each sum while that is in a register.
struct Sequel {
  ExprId sum = none;  // Its load of the sum.
  // Each of its loops within a row, in the variables of the sum's stage.
  std::vector<std::pair<AtomId, AffineExpr>> loops{};
};

// A task fixes all of a stage's outer variables but the last, of which it runs a tile.
struct ScheduledStage : Stage {
  explicit ScheduledStage(Stage stage) : Stage(std::move(stage)) {}

  Blocks blocks;         // Of a product.
  KeyBlocks key_blocks;  // Of attention.
  // The value of the last outer variable at the start of the tile.
  AtomId tile_start = none;
  AtomId vector_var = none;
  int lanes = 1;
  // These loads are contiguous in this loop, so they are read in squares and transposed.
  AtomId transposed_var = none;
  std::vector<ExprId> transposed_loads;
  Jam jam;
  // The innermost loop runs in strips, and over each strip once for each of these. Empty if not.
  std::vector<FissionedLoop> fissioned;
  // Lines to fetch in each iteration, which may lie past the end of their buffer.
  std::vector<std::pair<BufferId, AffineExpr>> prefetches;
  // The same for each result of a reduction.
  std::vector<std::pair<BufferId, AffineExpr>> result_prefetches;
  std::optional<Sequel> sequel;
  // The statements whose float32 sums run in float64.
  std::vector<size_t> wide_sums;
  // For the whole stage, on one core.
  double cycles = 0;

  // All that its generated code touches, perhaps more than once.
  std::vector<BufferId> buffers() const;
  // The place among the loops at which the statement's accumulator is outside all that it runs
  // over. SIZE_MAX if it has none.
  size_t accumulator_level(const Statement& statement) const;
};

// A parallel loop, cut into tasks.
struct TaskLoop {
  std::vector<ScheduledStage> stages;
  int phase = 0;
  // The rows come in runs of `inner_extent`, each cut into tiles; a task is one tile.
  Extent rows = 1;
  Extent inner_extent = 1;
  int64_t tile = 1;
  // Threads take whole chunks, which are ranges of tasks.
  Extent chunks = 1;
  bool is_joined = false;  // Its stages share nothing, and are only too small to run apart.

  // In a run where this is negative, the loop is too little work for several threads.
  Extent spare_work = 0;
  Extent scratch_bytes = 0;  // For one thread.

  Extent tasks() const {
    return *exact_quotient(rows, inner_extent) * ceil_div(inner_extent, tile);
  }
};

struct Kernel {
  std::vector<Buffer> buffers;
  std::vector<TaskLoop> groups;  // In the order of their phases.
  // For each Prepared buffer.
  std::map<BufferId, std::shared_ptr<const Packing>> packings;
  // For each OnChip buffer, in the scratch memory of a thread.
  std::map<BufferId, Extent> scratch_offsets;
  // Stores to these go round the caches where they can.
  std::set<BufferId> non_temporal;
};

// The loops as text. Kernels with the same text can share their code, so the emitter may use
// nothing that the text leaves out: no hint, and no proof that rests on a guard.
std::string describe(const Kernel& kernel);

}  // namespace fusewright::cpu
