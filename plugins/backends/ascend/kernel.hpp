// A kernel's body, in the form that a simulated core walks for each tile.
#pragma once

#include <fusewright/graph.hpp>

#include "box.hpp"

namespace fusewright::ascend {

constexpr int kNone = -1;

// A value. One in global memory is an operand, a constant, or a strided view of either.
struct Slot {
  Type type;
  int buffer = kNone;
  Layout layout{};

  bool is_global() const { return buffer != kNone; }
};

// An operand or a constant in global memory.
struct Buffer {
  int input = kNone;
  Tensor constant{};

  // A single number is part of the code, and costs no transfer.
  bool is_immediate() const { return constant && constant.elements() == 1; }
};

enum class Kind {
  Elementwise,
  Clean,
  Iota,
  Random,
  Reshape,
  Transpose,
  Broadcast,
  Slice,
  Window,
  Pad,
  Concat,
  Gather,
  Reduce,  // Also Accumulate and ArgReduce.
  Along,   // Scan and Sort.
  Scatter,
  MatMul,
  Conv,
};

// Axes of a Reshape's operand and of its result that hold the same elements.
struct AxisGroup {
  size_t from_begin, from_end, to_begin, to_end;
};

struct Step {
  Node node;
  Kind kind = Kind::Elementwise;
  std::vector<int> operands{};
  std::vector<int> results{};
  // Attributes, read once. `axes` is also a permutation, and `low` a Slice's starts.
  Ints axes{}, low{}, strides{}, dilations{}, input_dilations{};
  int64_t groups = 1;
  int64_t batch_dims = 0;
  std::vector<AxisGroup> axis_groups{};
  // The sink that gathers this reduction from the parts that several tiles make.
  int partial_sink = kNone;

  // Whether it takes that operand from global memory itself, with no tile of it in the UB.
  bool fetches(size_t operand) const;
  bool is_contraction() const { return kind == Kind::MatMul || kind == Kind::Conv; }
};

// A result of the kernel.
struct Sink {
  size_t output = 0;
  int slot = kNone;
  // What the tiles divide: the result, or the operand of a reduction that is made in parts.
  Shape domain;
  int partial_step = kNone;
  bool atomic = false;
  // For each axis of the domain, the axis of the kernel's space that cuts it, or none.
  std::vector<int> cut_by{};
};

struct Kernel {
  explicit Kernel(Graph graph);

  const Type& type(int slot) const { return slots[slot].type; }
  const Shape& shape(int slot) const { return slots[slot].type.shape; }

  Graph body;
  std::vector<Buffer> buffers;
  std::vector<Slot> slots;
  std::vector<Step> steps;
  std::vector<Sink> sinks;
  // The largest domain. Tiles are a grid over it.
  Shape space;
};

// The layout of the result of a Transpose, Slice, Broadcast or Window, over its operand's memory.
Layout restride(const Kernel& kernel, const Step& step, const Layout& operand);

// Widens `box` to what the step makes in one piece, and gives the part of each operand that it
// reads. For a reduction in parts, `box` is given as a part of its operand.
void find_regions(const Kernel& kernel, const Step& step, Box& box, std::vector<Box>& operands);

// Half types are summed as float32.
inline DType accumulator_type(DType dtype) { return is_half(dtype) ? DType::Float32 : dtype; }

}  // namespace fusewright::ascend
