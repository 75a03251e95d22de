// Rules that drop or merge movement. None of them touches an element, so all are exact.
#include <algorithm>

#include "rewriter.hpp"

namespace fusewright::simplify {
namespace {

constexpr int64_t kMaxIndexBytes = int64_t{1} << 20;

// The attributes of a Slice.
struct Selection {
  Ints starts;
  Ints steps;
  Shape shape;

  static Selection all_of(Value x) { return {Ints(x.rank(), 0), Ints(x.rank(), 1), x.shape()}; }
  static Selection of(Node slice) {
    Selection selection{slice.attrs().get_ints("starts"), slice.attrs().get_ints("steps"),
                        slice.output().shape()};
    // A step that is never taken can be any number, even one that overflows when multiplied.
    for (size_t axis = 0; axis < selection.shape.size(); ++axis) {
      if (selection.shape[axis] <= 1) selection.steps[axis] = 1;
    }
    return selection;
  }

  // Whether every position on `axis` lies in [begin, begin + extent).
  bool is_within(size_t axis, int64_t begin, int64_t extent) const {
    const int64_t last = starts[axis] + steps[axis] * (shape[axis] - 1);
    return std::min(starts[axis], last) >= begin && std::max(starts[axis], last) < begin + extent;
  }
  Value from(Value x) const {
    return x.graph().add("Slice", {x}, {{"starts", starts}, {"steps", steps}, {"shape", shape}});
  }
};

bool keeps_every_element_in_order(const Site& site) {
  const Value x = site.operand(0);
  if (x.elements() != site.result.elements()) return false;
  if (site.is("Slice"))
    return std::ranges::all_of(Selection::of(site.node).steps, [](int64_t s) { return s == 1; });
  if (!site.is("Transpose")) return true;
  Ints moved = site.node.attrs().get_ints("perm");
  std::erase_if(moved, [x](int64_t axis) { return x.dims()[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

Value moves_nothing(const Site& site) {
  if (site.is("Reshape") && site.operand(0).shape() != site.result.shape()) return {};
  if (!keeps_every_element_in_order(site)) return {};
  return reshape(site.operand(0), site.result.shape());
}

Value merge_reshapes(const Site& site) {
  const Node first = made_by(site.operand(0), "Reshape");
  return first ? reshape(first.input(0), site.result.shape()) : Value();
}

Value merge_broadcasts(const Site& site) {
  const Node first = made_by(site.operand(0), "Broadcast");
  return first ? first.input(0) : Value();
}

Value merge_transposes(const Site& site) {
  const Node first = made_by(site.operand(0), "Transpose");
  if (!first) return {};
  const Ints inner = first.attrs().get_ints("perm");
  Ints perm = site.node.attrs().get_ints("perm");
  for (int64_t& axis : perm) axis = inner[axis];
  return transpose(first.input(0), perm);
}

// For each axis of `merged`, the run of axes of `shape` that it joins; empty if it splits any.
std::vector<Ints> joined_axes(const Shape& shape, const Shape& merged) {
  std::vector<Ints> runs;
  int64_t axis = 0;
  for (const int64_t extent : merged) {
    Ints& run = runs.emplace_back();
    int64_t product = 1;
    for (; product < extent && axis < std::ssize(shape); ++axis) {
      product *= shape[axis];
      run.push_back(axis);
    }
    if (product != extent) return {};
  }
  for (; !runs.empty() && axis < std::ssize(shape); ++axis) runs.back().push_back(axis);
  return runs;
}

// Moves a Reshape that only joins axes after a Transpose, where one of them then merges with its
// neighbour. Exporters transpose attention's keys by joining batch and heads, and parting them.
Value transpose_before_joining(const Site& site) {
  const Node join = made_by(site.operand(0), "Reshape");
  if (!join || site.result.elements() == 0) return {};
  const Value x = join.input(0);
  const auto is_reshape = [](const Use& use) { return use.node && use.node.op() == "Reshape"; };
  if (!made_by(x, "Transpose") && !std::ranges::all_of(site.result.uses(), is_reshape)) return {};
  const std::vector<Ints> runs = joined_axes(x.shape(), join.output().shape());
  if (runs.empty()) return {};
  Ints perm;
  for (const int64_t axis : site.node.attrs().get_ints("perm"))
    perm.insert(perm.end(), runs[axis].begin(), runs[axis].end());
  return reshape(transpose(x, perm), site.result.shape());
}

Value merge_slices(const Site& site) {
  const Node first = made_by(site.operand(0), "Slice");
  if (!first) return {};
  const Selection inner = Selection::of(first);
  Selection both = Selection::of(site.node);
  for (size_t axis = 0; axis < both.shape.size(); ++axis) {
    both.starts[axis] = inner.starts[axis] + inner.steps[axis] * both.starts[axis];
    both.steps[axis] *= inner.steps[axis];
  }
  return both.from(first.input(0));
}

Value slice_of_concat(const Site& site) {
  const Node concat = made_by(site.operand(0), "Concat");
  if (!concat) return {};
  const auto axis = static_cast<size_t>(concat.attrs().get_int("axis"));
  Selection selection = Selection::of(site.node);
  int64_t begin = 0;
  for (size_t i = 0; i < concat.input_count() && begin <= selection.starts[axis]; ++i) {
    const Value piece = concat.input(i);
    if (selection.is_within(axis, begin, piece.dims()[axis])) {
      selection.starts[axis] -= begin;
      return selection.from(piece);
    }
    begin += piece.dims()[axis];
  }
  return {};
}

Value slice_of_pad(const Site& site) {
  const Node pad = made_by(site.operand(0), "Pad");
  if (!pad) return {};
  const Ints low = pad.attrs().get_ints("low");
  Selection selection = Selection::of(site.node);
  for (size_t axis = 0; axis < low.size(); ++axis) {
    if (!selection.is_within(axis, low[axis], pad.input(0).dims()[axis])) return {};
    selection.starts[axis] -= low[axis];
  }
  return selection.from(pad.input(0));
}

Value move_one_element(const Site& site) {
  const Node spread = made_by(site.operand(0), "Broadcast");
  if (!spread || spread.input(0).elements() != 1) return {};
  return reshape(spread.input(0), {});
}

Value drop_empty_pieces(const Site& site) {
  Values pieces = site.node.inputs();
  const size_t dropped = std::erase_if(pieces, [](Value piece) { return piece.elements() == 0; });
  if (pieces.size() == 1) return pieces[0];
  return dropped > 0 && !pieces.empty() ? with_operands(site.node, pieces) : Value();
}

// The position that an index names, or -1 if it is out of range.
int64_t position_of(const Tensor& indices, int64_t i, int64_t extent) {
  int64_t index = indices.get_int(i);
  if (index < 0 && is_signed(indices.dtype())) index += extent;
  return index >= 0 && index < extent ? index : -1;
}

Value gather_to_slice(const Site& site) {
  if (site.node.attrs().get_int("batch_dims") != 0) return {};
  const Tensor indices = compute_constant(site.operand(1), kMaxIndexBytes);
  if (!indices || indices.elements() == 0) return {};
  const Value x = site.operand(0);
  const int64_t axis = site.node.attrs().get_int("axis");
  const int64_t extent = x.dims()[axis];
  const int64_t count = indices.elements();
  const int64_t start = position_of(indices, 0, extent);
  const int64_t step = count > 1 ? position_of(indices, 1, extent) - start : 1;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t position = position_of(indices, i, extent);
    if (position < 0 || position != start + step * i) return {};
  }
  Selection selection = Selection::all_of(x);
  selection.starts[axis] = start;
  selection.steps[axis] = step != 0 ? step : 1;
  selection.shape[axis] = step != 0 ? count : 1;
  Shape shape = site.result.shape();
  if (step == 0) std::fill_n(shape.begin() + axis, site.operand(1).rank(), 1);
  return reshape(selection.from(x), shape);
}

// If the operands no longer span the result, the Broadcast that is left comes after the node.
Value broadcast_implicitly(const Site& site) {
  if (site.node.op_class() != OpClass::Elementwise) return {};
  Values operands = site.node.inputs();
  bool changed = false;
  for (Value& operand : operands) {
    const Node spread = made_by(operand, "Broadcast");
    if (!spread) continue;
    operand = spread.input(0);
    changed = true;
  }
  return changed ? with_operands(site.node, operands) : Value();
}

}  // namespace

Rules movement_rules() {
  using enum Holds;
  return {
      {"implicit_broadcast", "", Always, broadcast_implicitly},
      {"moves_nothing", "Reshape Transpose Broadcast Slice Pad", Always, moves_nothing},
      {"move_splat", "Reshape Transpose Slice Window", Always, move_one_element},
      {"merge_reshapes", "Reshape", Always, merge_reshapes},
      {"merge_broadcasts", "Broadcast", Always, merge_broadcasts},
      {"merge_transposes", "Transpose", Always, merge_transposes},
      {"transpose_before_joining", "Transpose", Always, transpose_before_joining},
      {"merge_slices", "Slice", Always, merge_slices},
      {"slice_of_concat", "Slice", Always, slice_of_concat},
      {"slice_of_pad", "Slice", Always, slice_of_pad},
      {"empty_pieces", "Concat", Always, drop_empty_pieces},
      {"gather_to_slice", "Gather", Always, gather_to_slice},
  };
}

}  // namespace fusewright::simplify
