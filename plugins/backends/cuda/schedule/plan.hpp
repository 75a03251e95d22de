// How the groups of a lowered kernel map onto blocks and threads. A task is the work of one block.
//
// Sizes of teams and tiles are numbers, chosen for typical extents and right at all others. Counts
// of steps and tasks may be formulas, which each run computes.
#pragma once

#include <map>
#include <variant>

#include "lowering/ir/stage.hpp"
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
};

struct Choices {
  Limits limits;
  bool deterministic = false;
  bool uses_cublas = false;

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

struct Sort {};

struct Mapping {
  std::variant<RowMapping, Transpose, TiledProduct, Gemm, Sort> how;
  std::string name{};
  Extent tasks = 1;
  int64_t shared_bytes = 0;
};

// Groups that run in one launch. If they are of several phases, it is cooperative.
struct Launch {
  size_t first_group = 0;
  size_t end_group = 0;
  Extent blocks = 0;
  int64_t shared_bytes = 0;
  bool is_cooperative = false;
};

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<lowering::ParallelLoop> groups;  // In the order of their phases.
  std::vector<Mapping> mappings;               // By group.
  std::vector<Launch> launches;
  int threads = usual_block_threads;
  // Some block waits for the results of all others, apart from the merging of partial results.
  bool has_barrier = false;

  std::string name() const;
};

// Throws a Declined error for a graph that cannot be one kernel.
Plan plan_kernel(Graph graph, const Choices& choices);

}  // namespace fusewright::cuda
