// A kernel as loop nests, which say what is computed and leave to a backend how.
//
// A stage is one loop nest. Its loops may run in any order and in parallel, but for the serial
// ones. A parallel loop runs a group of stages over the same rows, so that a row's values can stay
// on chip. Parallel loops of one phase are independent, and a barrier lies between phases.
#pragma once

#include <fusewright/graph.hpp>
#include <variant>

#include "common/attention_form.hpp"
#include "lowering/ir/expr.hpp"

namespace fusewright::lowering {

struct Buffer {
  enum class Kind {
    Input,
    Output,
    Constant,
    Prepared,  // The backend fills it from constants when it compiles.
    Global,    // Passes values from one parallel loop to another, through the arena.
    OnChip,    // Lives for one task. Only a backend's schedule makes a buffer so.
  };
  Kind kind = Kind::Global;
  DType dtype = DType::Float32;  // Never complex: the two parts are neighbouring elements.
  Extent elements = 0;
  int position = none;  // Among the kernel's inputs or outputs.
  Tensor constant{};

  Extent bytes() const { return elements * bytes_of(dtype); }
};

struct Statement {
  enum class Kind {
    Store,
    Reduce,       // Combines over the stage's serial loops, and stores the result.
    SplitReduce,  // Combines into one of several copies of the result, which a later stage merges.
    Scan,         // Like Reduce, but stores at every step.
    Update,       // Combines with what the buffer holds, in the order of the serial loops.
  };
  Kind kind = Kind::Store;
  BufferId buffer = none;
  AffineExpr offset{};
  ExprId value = none;
  Op combine = Op::None;   // Add, Mul, Max or Min; None for an Update that replaces.
  ExprId identity = none;  // Of `combine`.
  bool exclusive = false;
  Extent copy_stride = 0;      // Elements from one SplitReduce copy to the next.
  bool accumulates = false;    // It is the sum of an Accumulate, whose terms may come in any order.
  bool sums_products = false;  // It may fuse each multiply with its add.
};

struct LoopNest {};

// A matrix product for each iteration of the stage's loops. The statements are its epilogue: they
// run for each (m, n), and read the sum through an expression of the kind Product.
struct Product {
  struct Operand {
    ExprId value = none;   // In the accumulator's type.
    ExprId narrow = none;  // The same in the operand's own type, before any conversion.
  };
  Operand left;   // At (m, k).
  Operand right;  // At (k, n).
  DType accumulator = DType::Float32;
  AtomId m = none;
  AtomId n = none;
  std::vector<AtomId> k;  // Outermost first.
};

// For each iteration of the stage's loops, in float32: at (m, n), the sum over the keys of a weight
// times `value`. The weights are the scores, or their softmax over the keys. The statements are an
// epilogue, as of a Product.
struct Attention {
  // The `number` of an expression of the kind Product says which result of the stage it is.
  static constexpr int64_t sums = 0;
  static constexpr int64_t peak = 1;   // At m: the largest score.
  static constexpr int64_t total = 2;  // At m: the sum of the exponentials.
  static constexpr int64_t first_dots = 3;

  struct Dots {
    ExprId query = none;  // At (m, depth).
    ExprId key = none;  // At (key, depth): a load, perhaps of a half type, by steps of 1 in depth.
    AtomId depth = none;
    ExprId result = none;  // At (m, key).
  };
  std::vector<Dots> dots;
  ExprId score = none;  // At (m, key), from the results of the dots.
  ExprId value = none;  // At (key, n): a load like a key's.
  AtomId m = none;
  AtomId key = none;
  AtomId n = none;
  bool has_softmax = false;
  // As in AttentionForm.
  EmptyRows empty_rows = EmptyRows::NaN;
  bool has_bounded_mask = false;
};

// A stable sort of [outer][length][inner] along its middle axis, left to a library routine.
struct Sort {
  BufferId keys = none;
  BufferId values = none;
  BufferId positions = none;
  Extent outer = 0;
  Extent length = 0;
  Extent inner = 0;
  bool descending = false;
  Extent kept = 0;  // The results are [outer][kept][inner]: the first so many of each line.
};

struct Stage {
  std::variant<LoopNest, Product, Attention, Sort> form;
  Body body;
  std::vector<Statement> statements;
  Body::Reach live;

  // Outermost first, without the outer variables that a task fixes.
  std::vector<AtomId> loops;
  // The loops that must run whole and in order.
  VarSet serial = 0;
  // The loops that only count blocks of other variables, and so add no iteration.
  VarSet blocking = 0;
  // The digits of the parallel loop's row number.
  std::vector<AtomId> outer;
  // In the stage that merges a split reduction: the loop over the copies.
  AtomId split_var = none;
  // A buffer that an earlier stage has filled, and that this one stores over. It counts as read.
  BufferId overwrites = none;
  // It leads a pipeline whose rows just fit on chip. So it is stitched to no earlier stage, nor to
  // a later one that would make those rows longer.
  bool leads = false;

  // Null for a stage of another form.
  const Product* product() const { return std::get_if<Product>(&form); }
  Product* product() { return std::get_if<Product>(&form); }
  const Attention* attention() const { return std::get_if<Attention>(&form); }
  const Sort* sort() const { return std::get_if<Sort>(&form); }
  // The expression by which the epilogue reads the product, or `none` if it does not.
  ExprId product_result() const;

  void find_live();
  Extent extent(AtomId var) const { return body.space[var].extent; }
  bool is_serial(AtomId var) const { return (body.space[var].vars & serial) != 0; }
  bool has(Statement::Kind kind) const;
  Extent iterations() const;
  std::vector<BufferId> reads() const;
  std::vector<BufferId> writes() const;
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

struct ParallelLoop {
  std::vector<Stage> stages;
  int phase = 0;
};

struct PhasedStage {
  const Stage* stage;
  int phase;
};

// The stages of some parallel loops, in order. A backend may have a type of its own for those.
template <class Loops>
std::vector<PhasedStage> stages_of(const Loops& loops) {
  std::vector<PhasedStage> list;
  for (const auto& loop : loops) {
    for (const Stage& stage : loop.stages) list.push_back({&stage, loop.phase});
  }
  return list;
}

}  // namespace fusewright::lowering
