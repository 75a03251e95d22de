// The questions that the lowering must ask a backend before there are any loops to schedule.
#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>

#include "lowering/ir/stage.hpp"

namespace fusewright::lowering {

class StageBuilder;
struct ProductShape;

// What the rewrites know of the nodes that they have made. No label of a node means anything here.
struct Marks {
  // Reduces that sum products, and may fuse each multiply with its add.
  std::unordered_set<Node> sums_of_products;
  // Reduces that are the sum of an Accumulate, whose terms may come in any order.
  std::unordered_set<Node> accumulations;
  // Concats whose pieces have one shape and share their work, so that one loop nest makes them all.
  std::unordered_set<Node> made_together;
  // Those of them whose stage leads a pipeline.
  std::unordered_set<Node> leaders;
  // MatMuls whose batches stay loops, though they share the right operand.
  std::unordered_set<Node> batched;

  // The stand-ins of build/attention.hpp.
  struct Attention {
    Nodes dots{};
    bool has_softmax = false;
    EmptyRows empty_rows = EmptyRows::NaN;
    bool has_bounded_mask = false;
  };
  enum class Statistic { Peak, Total };
  std::unordered_map<Node, Attention> attentions;
  std::unordered_set<Node> dots;
  std::unordered_map<Node, Statistic> statistics;
  // Nodes that get a buffer and loops of their own, however cheap they are.
  std::unordered_set<Node> stored;
  // Sorts of which only so many of the first elements are read.
  std::unordered_map<Node, Extent> selections;
};

// What may lie between a buffer and the product that reads it. All else is materialized.
enum class OperandReads { Views, ViewsCastsAndPads, Anything };

// A reduction whose terms are shared out, each share into a copy of the result.
struct SplitReduction {
  int64_t copies = 0;      // An estimate. The backend sets the extent of the merge's split_var.
  Extent copy_stride = 0;  // In elements.
};

// Gives the element of an operand at (batch..., k, n).
using OperandReader = std::function<ExprId(Body&, const Coordinates&)>;

// The defaults leave all to the backend's later schedule.
class Rules {
public:
  virtual ~Rules() = default;

  // Another way to compute the Conv `node`, from these copies of its operands.
  virtual std::optional<Value> rewrite_convolution(Node /*node*/, const Values& /*operands*/,
                                                   Marks& /*marks*/) {
    return std::nullopt;
  }
  // Whether a Sort may leave out the end of each line, if nothing reads that.
  virtual bool can_select() const { return false; }
  // Another way to multiply two matrices, of a MatMul or of a convolution's windows.
  virtual std::optional<Value> rewrite_product(Value /*left*/, Value /*right*/, Marks& /*marks*/) {
    return std::nullopt;
  }
  // Whether it takes stages of the form Attention.
  virtual bool fuses_attention() const { return false; }
  // Whether rewrite_product is worth asking about a MatMul that would suit float tiles.
  virtual bool may_rewrite_product(Node /*product*/) const { return false; }
  // Whether a product's epilogue can find the least or the greatest of all its results.
  virtual bool finds_extremes_in_epilogue() const { return false; }
  // Whether those keep keys and values of a half type as they are, however many rows read them.
  virtual bool keeps_keys_narrow() const { return false; }
  // Operand 0 is the left one.
  virtual OperandReads operand_reads(Node /*product*/, size_t /*operand*/) const {
    return OperandReads::ViewsCastsAndPads;
  }
  virtual std::optional<SplitReduction> split_reduction(const Extents& /*shape*/,
                                                        const Ints& /*axes*/,
                                                        DType /*running*/) const {
    return std::nullopt;
  }
  // May add buffers and stages that rearrange the right operand, and give the way to read the copy.
  virtual OperandReader prepare_right(StageBuilder& /*builder*/, const ProductShape& /*product*/) {
    return {};
  }
  // If not, the output stored at `offset` gets loops of its own, and the stages are built again.
  virtual bool suits_epilogue(const Stage& /*stage*/, const AffineExpr& /*offset*/) const {
    return true;
  }
  // If not, the left operand of this product is materialized, and the stages are built again.
  virtual bool can_read_left(const Stage& /*stage*/) const { return true; }
};

}  // namespace fusewright::lowering
