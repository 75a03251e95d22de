// How the groups of a lowered kernel map onto blocks and threads. A task is the work of one block.
//
// Sizes of teams and tiles are numbers, chosen for typical extents and right at all others. Counts
// of steps and tasks may be formulas, which each run computes.
#pragma once

#include <map>
#include <variant>

#include "lowering/build/decompose.hpp"
#include "schedule/gemm.hpp"
#include "schedule/tuning.hpp"

namespace fusewright::cuda {

using lowering::AffineExpr;
using lowering::AtomId;
using lowering::Buffer;
using lowering::BufferId;
using lowering::ceil_div;
using lowering::divides;
using lowering::Expr;
using lowering::ExprId;
using lowering::none;
using lowering::Op;
using lowering::Stage;
using lowering::Statement;
using lowering::surely_at_most;
using lowering::typical;
using Vars = std::vector<AtomId>;

constexpr int oldest_architecture = 75;
constexpr int warp_threads = 32;
constexpr int usual_block_threads = 256;
constexpr int max_block_threads = 1024;
// Every device gives a block this much without being asked.
constexpr int64_t max_shared_bytes = 48 << 10;

// What the schedules need to know of the device. The defaults are those of an H100.
struct Limits {
  int architecture = 90;
  int64_t multiprocessors = 132;
  bool cooperative = true;
  int64_t shared_bytes = 227 << 10;  // The most that a block can ask for.
};

struct Choices {
  Limits limits;
  bool deterministic = false;
  bool uses_cublas = false;
  bool uses_cublas_bias = true;
  bool fast_math = false;
  bool uses_tensor_cores = true;
  bool splits_depth = true;
  bool uses_few_rows = true;
  bool fuses_attention = true;
  bool widens_rows = true;
  bool allows_tf32 = false;
  bool is_for_price = false;

  bool has_tensor_cores() const { return uses_tensor_cores && limits.architecture >= 80; }
  double tensor_flops_per_second() const {
    return tensor_flops_per_multiprocessor_second * static_cast<double>(limits.multiprocessors);
  }
  // These two architectures have wider instructions than mma, which only the library uses.
  double library_tensor_speed_up() const {
    return limits.architecture / 10 == 9 || limits.architecture / 10 == 10 ? 1.8 : 1.15;
  }

  // Enough threads to keep the memory system busy.
  int64_t full_threads() const { return limits.multiprocessors * 1024; }
};

// Loops that count as one. The last variable moves by `lanes` at each step.
struct FusedLoop {
  Vars vars{};
  int lanes = 1;
  Extent steps = 1;
};

// The loops of one stage within a row.
struct Nest {
  FusedLoop row;          // The same steps in every stage of the group.
  FusedLoop thread_loop;  // Shared out among the threads of the team.
  FusedLoop in_order;     // Run whole by one thread, inside `thread_loop`.
  // Not 0 if registers hold a value for each step: the most steps that a thread can have.
  int64_t unrolled_steps = 0;
  // If set, the rows are not aligned, and all accesses of one start at this offset. The vectors of
  // `thread_loop` then lie between a head and a tail of single elements.
  std::optional<AffineExpr> ragged_start{};
};

// Each row goes to a team of threads. Element-wise work has teams of one.
struct RowMapping {
  std::vector<Nest> nests;  // By stage.
  int threads_per_row = 1;
  // Neighbouring threads have neighbouring rows, rather than the same row.
  bool is_across = false;
  // So many blocks share the steps of each row, and each leaves a partial result.
  int64_t parts = 1;
  bool is_atomic = false;
  // Stitched values: the elements that each thread holds, or the place of a row in shared memory.
  std::map<BufferId, int64_t> in_registers{};
  std::map<BufferId, int64_t> in_shared{};
};

// Squares of some operands pass through shared memory, so that all accesses are contiguous.
struct Transpose {
  FusedLoop rest;
  AtomId read_var = none;
  AtomId write_var = none;
  int read_lanes = 1;
  int write_lanes = 1;
  int side = 32;
  std::vector<ExprId> loads{};
};

// A tile of a matrix product for each block, and a smaller one in each thread's registers.
struct TiledProduct {
  struct Side {
    AtomId var = none;
    ExprId operand = none;
    int thread_tile = 1;  // For one thread; a block has `threads_a_side` times as many.
    bool is_read_in_depth = false;
    int read_lanes = 1;
  };
  static constexpr int threads_a_side = 16;
  static constexpr int tile_depth = 16;

  FusedLoop batch;
  FusedLoop depth;
  Side slow;
  Side fast;  // The result is contiguous along this one.
  int lanes = 1;
};

// How a block fills a tile of one operand of the tensor cores.
struct TileOperand {
  AtomId var = none;
  ExprId value = none;
  int size = 16;
  bool is_read_across = false;  // Neighbouring threads move along `var`, and not in depth.
  bool is_across = false;       // So do the lines of the tile.
  int lanes = 1;
  // If cp.async can copy it: the load, and the conditions without which the value is zero.
  // Otherwise it passes through registers.
  ExprId load = none;
  std::vector<ExprId> conditions{};
};

// A tile of a product for each block, by mma.
struct TensorProduct {
  DType dtype = DType::Float16;
  FusedLoop batch;
  FusedLoop depth;
  TileOperand slow;
  TileOperand fast;  // The result is contiguous along this one.
  int lanes = 1;
  int tile_depth = 0;
  int warp_rows = 0;
  int warp_columns = 0;
  int stages = 2;
};

// A team of threads takes some columns of a product, for all its rows.
struct FewRows {
  FusedLoop batch{};
  FusedLoop depth{};
  // The innermost variable of the depth, if it only picks a field out of one element of the
  // weights.
  AtomId within_element = none;
  int rows = 1;  // At most.
  int columns = 1;
  int team = warp_threads;
};

// A tile of queries for each block, or one query without tensor cores.
struct FusedAttention {
  FusedLoop heads{};
  bool uses_tensor_cores = false;
  int tile_rows = 1;
  int tile_keys = 1;
  int tile_depth = 1;
  int tile_width = 1;
  int lanes = 1;
  // The rest is for tensor cores.
  DType dtype = DType::Float16;
  TileOperand queries{};
  TileOperand keys{};
  TileOperand values{};
  ExprId scaling = none;  // The Mul or Div of the queries that is left for the dots.
};

struct Sort {};

// Several blocks share each tile. They store their parts, and the last to finish joins them.
struct Parts {
  Extent count = 1;
  int64_t floats = 0;
  int64_t counters = 0;
  BufferId buffer = none;
  int64_t first_counter = 0;  // In the Status.
};
constexpr int64_t status_counters = 1024;

struct Mapping {
  std::variant<RowMapping, Transpose, TiledProduct, TensorProduct, FewRows, FusedAttention, Gemm,
               Sort>
      how;
  std::string name{};
  Extent tasks = 1;
  int64_t shared_bytes = 0;
  Parts parts{};
};

// Groups that run in one launch. If they are of several phases, it is cooperative.
struct Launch {
  size_t first_group = 0;
  size_t end_group = 0;
  Extent blocks = 0;
  int64_t shared_bytes = 0;
  bool is_cooperative = false;
};

// A copy of a constant as [batch][column][depth]. An element comes from the sum of three offsets.
struct Packing {
  Tensor source;
  Ints batches{};
  Ints columns{};
  Ints depths{};
};

struct Plan {
  std::vector<Buffer> buffers;
  std::map<BufferId, Packing> packings;        // Of the Prepared buffers.
  std::vector<lowering::ParallelLoop> groups;  // In the order of their phases.
  std::vector<Mapping> mappings;               // By group.
  std::vector<Launch> launches;
  int threads = usual_block_threads;
  // Some block waits for the results of all others, apart from the merging of partial results.
  bool has_barrier = false;

  std::string name() const;
};

// Throws a Declined error for a graph that cannot be one kernel.
Plan plan_kernel(Graph graph, const lowering::Layouts& layouts, const Choices& choices);

}  // namespace fusewright::cuda
