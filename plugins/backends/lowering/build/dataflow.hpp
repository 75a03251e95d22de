// A decomposed kernel as a numbered list of values, producers first. The later steps read only
// this, and find operators and combiners here as enums.
//
// The host keeps every symbolic extent of a value at 2 or more. So whatever is empty or broadcast
// says so by a number, and every loop runs at least once.
#pragma once

#include <fusewright/graph.hpp>

#include "lowering/build/rules.hpp"

namespace fusewright::lowering {

using ValueId = int;

struct Operation {
  enum class Kind {
    Input,
    Constant,
    Iota,
    Extent,
    Random,
    Clean,
    Elementwise,
    Reshape,
    Transpose,
    Broadcast,
    Slice,
    Window,
    Pad,
    Concat,
    Gather,
    ShortReduce,  // So few terms that they are written out.
    Dots,         // Of an Attention, which computes them as it goes.
    // The rest need loops of their own.
    Reduce,
    Scan,
    Sort,
    SortPositions,  // The second result of the Sort just before it.
    Scatter,
    MatMul,
    Attention,
    RowPeak,  // These two are further results of the Attention that they read.
    RowTotal,
  };
  Kind kind = Kind::Input;
  SymbolicType type;
  Extent elements = 1;
  double typical_elements = 1;
  std::vector<ValueId> inputs{};
  Node node{};
  // What an Elementwise applies, or what a reduction, Scan or Scatter combines by.
  Op op = Op::None;
  // As in Marks.
  bool sums_products = false;
  bool is_batched = false;
  bool accumulates = false;
  bool is_made_together = false;
  bool leads = false;
  const Marks::Attention* attention = nullptr;
  bool is_stored = false;

  AttrsView attrs() const { return node.attrs(); }
  bool is_in_memory() const { return kind == Kind::Input || kind == Kind::Constant; }
  // It only picks elements of its one operand, by arithmetic on the index.
  bool is_view() const { return kind >= Kind::Reshape && kind <= Kind::Window; }
  bool needs_loops() const { return kind >= Kind::Reduce; }
};

struct Dataflow {
  Dataflow(Graph graph, const Marks& marks);

  std::vector<Operation> values;  // The inputs come first.
  // Each is a Reshape of its own, so that an input or a repeated value can be an output too.
  std::vector<ValueId> outputs;

  const Operation& operator[](ValueId value) const { return values[value]; }
  int size() const { return static_cast<int>(values.size()); }
  Extent elements(ValueId value) const { return values[value].elements; }
  double typical_elements(ValueId value) const { return values[value].typical_elements; }
  const Extents& shape(ValueId value) const { return values[value].type.shape; }
};

// Whether one loop nest makes all the pieces of a stored Concat.
bool makes_pieces_together(const Dataflow& flow, ValueId concat);

std::string describe(const Dataflow& flow, ValueId value);

// The type of one part of a complex type; any other type as it is.
DType part_type(DType dtype);
inline int part_count(DType dtype) { return is_complex(dtype) ? 2 : 1; }
// The type in which a reduction of this type runs.
inline DType running_type(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

}  // namespace fusewright::lowering
