// Rules that drop or merge movement. None of them touches an element, so all are exact.
#include <algorithm>

#include "rewriter.hpp"

namespace fusewright::simplify {
namespace {

constexpr int64_t kMaxIndexBytes = int64_t{1} << 20;

// The attributes of a Slice.
struct Selection {
  Extents starts;
  Ints steps;
  Extents shape;

  static Selection all_of(Value x) { return {Extents(x.rank()), Ints(x.rank(), 1), x.extents()}; }
  static Selection of(Node slice) {
    Selection selection{slice.attrs().get_extents("starts"), slice.attrs().get_ints("steps"),
                        slice.output().extents()};
    // A step that is never taken can be any number, even one that overflows when multiplied.
    for (size_t axis = 0; axis < selection.shape.size(); ++axis) {
      if (provably(selection.shape[axis] <= 1)) selection.steps[axis] = 1;
    }
    return selection;
  }

  // Whether every position on `axis` provably lies in [begin, begin + extent).
  bool is_within(size_t axis, Extent begin, Extent extent) const {
    const auto is_inside = [&](Extent position) {
      return provably(position >= begin) && provably(position < begin + extent);
    };
    return is_inside(starts[axis]) && is_inside(starts[axis] + steps[axis] * (shape[axis] - 1));
  }
  Value from(Value x) const {
    return x.graph().add("Slice", {x}, {{"starts", starts}, {"steps", steps}, {"shape", shape}});
  }
};

bool keeps_every_element_in_order(const Site& site) {
  const Value x = site.operand(0);
  if (hinted_elements(x) != hinted_elements(site.result)) return false;
  if (product_of(x.extents()) != product_of(site.result.extents())) return false;
  if (site.is("Slice"))
    return std::ranges::all_of(Selection::of(site.node).steps, [](int64_t s) { return s == 1; });
  if (!site.is("Transpose")) return true;
  Ints moved = site.node.attrs().get_ints("perm");
  std::erase_if(moved, [x](int64_t axis) { return x.extent(axis) == 1; });
  return std::ranges::is_sorted(moved);
}

Value moves_nothing(const Site& site) {
  if (site.is("Reshape") && site.operand(0).extents() != site.result.extents()) return {};
  if (!keeps_every_element_in_order(site)) return {};
  return reshape(site.operand(0), site.result.extents());
}

Value merge_reshapes(const Site& site) {
  const Node first = made_by(site.operand(0), "Reshape");
  return first ? reshape(first.input(0), site.result.extents()) : Value();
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
std::vector<Ints> joined_axes(const Extents& shape, const Extents& merged) {
  std::vector<Ints> runs;
  int64_t axis = 0;
  for (const Extent extent : merged) {
    Ints& run = runs.emplace_back();
    Extent product = 1;
    for (; product.hint() < extent.hint() && axis < std::ssize(shape); ++axis) {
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
  if (!join || is_empty(site.result)) return {};
  const Value x = join.input(0);
  const auto is_reshape = [](const Use& use) { return use.node && use.node.op() == "Reshape"; };
  if (!made_by(x, "Transpose") && !std::ranges::all_of(site.result.uses(), is_reshape)) return {};
  const std::vector<Ints> runs = joined_axes(x.extents(), join.output().extents());
  if (runs.empty()) return {};
  Ints perm;
  for (const int64_t axis : site.node.attrs().get_ints("perm"))
    perm.insert(perm.end(), runs[axis].begin(), runs[axis].end());
  return reshape(transpose(x, perm), site.result.extents());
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
  Extent begin = 0;
  for (size_t i = 0; i < concat.input_count() && begin.hint() <= selection.starts[axis].hint();
       ++i) {
    const Value piece = concat.input(i);
    if (selection.is_within(axis, begin, piece.extents()[axis])) {
      selection.starts[axis] -= begin;
      return selection.from(piece);
    }
    begin += piece.extents()[axis];
  }
  return {};
}

Value slice_of_pad(const Site& site) {
  const Node pad = made_by(site.operand(0), "Pad");
  if (!pad) return {};
  const Extents low = pad.attrs().get_extents("low");
  Selection selection = Selection::of(site.node);
  for (size_t axis = 0; axis < low.size(); ++axis) {
    if (!selection.is_within(axis, low[axis], pad.input(0).extents()[axis])) return {};
    selection.starts[axis] -= low[axis];
  }
  return selection.from(pad.input(0));
}

Value move_one_element(const Site& site) {
  const Node spread = made_by(site.operand(0), "Broadcast");
  if (!spread || !has_one_element(spread.input(0))) return {};
  return reshape(spread.input(0), {});
}

Value drop_empty_pieces(const Site& site) {
  Values pieces = site.node.inputs();
  const size_t dropped = std::erase_if(pieces, is_empty);
  if (pieces.size() == 1) return pieces[0];
  return dropped > 0 && !pieces.empty() ? with_operands(site.node, pieces) : Value();
}

// The position that an index names, if that is provably in range.
std::optional<Extent> position_of(const Tensor& indices, int64_t i, Extent extent) {
  const int64_t index = indices.get_int(i);
  if (index >= 0) return provably(index < extent) ? std::optional<Extent>(index) : std::nullopt;
  if (!is_signed(indices.dtype()) || !provably(index >= -extent)) return std::nullopt;
  return extent + index;
}

Value gather_to_slice(const Site& site) {
  if (site.node.attrs().get_int("batch_dims") != 0) return {};
  const Tensor indices = compute_constant(site.operand(1), kMaxIndexBytes);
  if (!indices || indices.elements() == 0) return {};
  const Value x = site.operand(0);
  const int64_t axis = site.node.attrs().get_int("axis");
  const Extent extent = x.extent(axis);
  const int64_t count = indices.elements();
  const std::optional<Extent> start = position_of(indices, 0, extent);
  const std::optional<Extent> second = count > 1 ? position_of(indices, 1, extent) : start;
  if (!start || !second) return {};
  const int64_t step = count > 1 ? second->hint() - start->hint() : 1;
  for (int64_t i = 0; i < count; ++i) {
    if (position_of(indices, i, extent) != *start + step * i) return {};
  }
  Selection selection = Selection::all_of(x);
  selection.starts[axis] = *start;
  selection.steps[axis] = step != 0 ? step : 1;
  selection.shape[axis] = step != 0 ? count : 1;
  Extents shape = site.result.extents();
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
