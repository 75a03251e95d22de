// A kernel as loops. It is a list of phases with a barrier between them; a phase holds independent
// groups; a group is a space of parallel tasks, each of which runs the group's stages in order;
// and a stage is one loop nest.
#pragma once

#include <functional>
#include <fusewright/graph.hpp>
#include <memory>

#include "lowering/expr.hpp"

namespace fusewright::lowering {

// What the schedules need to know of the processor.
struct Hardware {
  int64_t cores = 1;
  int64_t vector_bytes = 16;
  int64_t vector_registers = 16;
  bool fma = false;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int64_t l3_bytes = 8 << 20;
  // Without this, no reduction becomes Partial statements and a merge.
  bool shares_out_reductions = true;
  // Without this, both operands of a Contraction are any expression, read where they lie.
  bool packs_operands = true;

  // The most that one buffer of a task may take.
  int64_t max_scratch_bytes() const { return 2 * l2_bytes; }
};

// A constant matrix, or a batch of them, to be copied into panels: [batch][panel][row][column].
struct Packing {
  Tensor source;
  // Where an element lies in the source: the sum of one entry of each list.
  Ints batches;
  Ints rows;
  Ints columns;
  int64_t panel_width = 0;
  DType dtype = DType::Float32;
  // If there are any: for each batch, the weights of a sum over that element and the next few.
  std::vector<double> mixes{};
};

struct Buffer {
  enum class Kind {
    Input,
    Output,
    Constant,
    Packed,
    Shared,  // Passes values from one group to another, through the arena.
    Local,   // Lives for one task, in its thread's scratch memory.
  };
  Kind kind = Kind::Shared;
  DType dtype = DType::Float32;  // Never complex: the two parts are neighbouring elements.
  int64_t elements = 0;
  int position = none;  // Among the kernel's inputs or outputs.
  Tensor constant{};
  std::shared_ptr<const Packing> packing{};
  int64_t scratch_offset = 0;
  bool streams = false;  // Stores go round the caches where they can.

  int64_t bytes() const { return elements * bytes_of(dtype); }
};

struct Statement {
  enum class Kind {
    Store,
    Reduce,   // Combines over the stage's serial loops, and stores the result.
    Partial,  // Combines into the copy of the result that belongs to this part of the group.
    Scan,     // Like Reduce, but stores at every step.
    Update,   // Combines with what the buffer holds, in the order of the serial loops.
  };
  Kind kind = Kind::Store;
  BufferId buffer = none;
  Index offset{};
  ExprId value = none;
  std::string combine{};   // Add, Mul, Max or Min; empty for an Update that replaces.
  ExprId identity = none;  // Of `combine`.
  bool exclusive = false;
  int64_t part_stride = 0;   // Elements from one Partial copy to the next.
  bool accumulates = false;  // It is the sum of an Accumulate, whose terms may come in any order.
};

// A block of a matrix product, computed into `tile`, from which the stage's statements read it.
struct Contraction {
  ExprId left = none;   // A Load at (batch, row, depth).
  ExprId right = none;  // A Load at (batch, depth, column), contiguous across a panel.
  std::vector<AtomId> depth;
  AtomId row = none;
  AtomId column = none;
  AtomId row_block = none;
  AtomId column_block = none;
  int64_t block_rows = 0;
  int64_t block_columns = 0;
  int64_t block_depth = 0;
  int64_t tile_rows = 0;  // The part of a block that is kept in registers.
  int64_t panel_width = 0;
  BufferId tile = none;
  // If the left operand lies by columns, each block of it is copied here, as [tile][depth][row].
  BufferId left_copy = none;
};

// A stable sort of [outer][length][inner] along its middle axis, left to a library routine.
struct Sorting {
  BufferId keys = none;
  BufferId values = none;
  BufferId positions = none;
  int64_t outer = 0;
  int64_t length = 0;
  int64_t inner = 0;
  bool descending = false;
};

// A part of a long loop body. The last leg also runs the statements.
struct Leg {
  std::vector<ExprId> fetched;  // Kept by an earlier leg.
  std::vector<ExprId> computed;
  std::vector<ExprId> kept;
  ExprId begins = none;  // An Erf, which is too long for one leg. The next leg finishes it first.
};

struct Stage {
  Body body;
  std::vector<Statement> statements;
  std::optional<Contraction> contraction;
  std::optional<Sorting> sorting;
  Body::Reach live;

  // Outermost first, without the outer variables that a task fixes.
  std::vector<AtomId> loops;
  // The loops that one task must run whole and in order.
  VarSet serial = 0;
  // The digits of the group's row number. A task fixes all but the last, of which it runs a tile.
  std::vector<AtomId> outer;
  // The value of the last outer variable at the start of the tile.
  AtomId tile_start = none;
  // Runs over the copies that Partial statements left. Its extent is known once they are tiled.
  AtomId part_var = none;
  AtomId vector_var = none;
  int lanes = 1;
  // These loads are contiguous in this loop, so they are read in squares and transposed.
  AtomId transposed_var = none;
  std::vector<ExprId> transposed_loads;
  // The innermost loop runs in strips, and over each strip once for each of these. Empty if not.
  std::vector<Leg> legs;
  // Lines to fetch in each iteration, which may lie past the end of their buffer.
  std::vector<std::pair<BufferId, Index>> prefetches;
  // For the whole stage, on one core.
  double cycles = 0;

  void find_live();
  int64_t extent(AtomId var) const { return body.space[var].extent; }
  bool is_serial(AtomId var) const { return (body.space[var].vars & serial) != 0; }
  bool has(Statement::Kind kind) const;
  int64_t iterations() const;
  std::vector<BufferId> reads() const;
  std::vector<BufferId> writes() const;
  // All that its generated code touches, perhaps more than once.
  std::vector<BufferId> buffers() const;
  // Calls visit(buffer, offset) for each load and each statement.
  template <class Self, class Visit>
  static void each_access(Self& stage, const Visit& visit) {
    for (const ExprId id : stage.live.exprs) {
      auto& expr = stage.body[id];
      if (expr.kind == Expr::Kind::Load) visit(expr.buffer, expr.index);
    }
    for (auto& statement : stage.statements) visit(statement.buffer, statement.offset);
  }
};

struct Group {
  std::vector<Stage> stages;
  int phase = 0;
  // The rows come in runs, each cut into tiles; a task is one tile.
  int64_t rows = 1;
  int64_t run = 1;
  int64_t tile = 1;
  // Threads take whole parts, which are ranges of tasks.
  int64_t parts = 1;

  int64_t tasks() const { return rows / run * ceil_div(run, tile); }
};

struct Kernel {
  std::vector<Buffer> buffers;
  std::vector<Group> groups;  // In the order of their phases.
  int64_t scratch_bytes = 0;
};

// How a value of rank 3 or more lies in memory between two kernels.
enum class Layout { RowMajor, ChannelsLast };

struct LoweringOptions {
  Hardware hardware;
  // One for each input and each output; or empty if all are row-major.
  std::vector<Layout> inputs{};
  std::vector<Layout> outputs{};
  // The positions of the outputs that may lie where an input does.
  std::vector<int> updating{};
  // Leaves out what only code generation needs.
  bool for_price = false;
  bool winograd = false;
  // Groups and tiles the stages, in place of the CPU's schedules. It may be called several times,
  // and the last call gives the result.
  std::function<Kernel(std::vector<Stage>, std::vector<Buffer>)> schedule{};
};

// Throws a Declined error for a graph that cannot be one kernel.
Kernel lower(Graph graph, const LoweringOptions& options);

// The loops as text. Kernels with the same text can share their code.
std::string describe(const Kernel& kernel);

}  // namespace fusewright::lowering
