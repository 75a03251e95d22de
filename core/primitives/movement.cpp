// The primitives that move elements and change none of their bits.
#include <algorithm>
#include <cstring>

#include "ir/limits.hpp"
#include "primitives/primitive.hpp"
#include "primitives/strided.hpp"

namespace fusewright::core {
namespace {

Extent extent_sum(Extent a, Extent b) {
  if (b.hint() > kMaxElements - a.hint())
    fail("an extent of ", a.hint(), " + ", b.hint(), " is too large");
  return a + b;
}

Types infer_reshape(const Signature& node) {
  const SymbolicType& x = node.operand(0);
  const SymbolicType result{x.dtype, node.shape()};
  // Common factors go first, so that [b, n] to [b, m] learns n == m.
  Extents from = x.shape;
  Extents to = result.shape;
  std::erase_if(from, [&](Extent extent) {
    const auto same = std::ranges::find(to, extent);
    if (same == to.end() || extent == 0) return false;
    to.erase(same);
    return true;
  });
  if (!holds(equal(product_of(from), product_of(to)))) {
    fail("the shape ", hints_of(result.shape), " has ", result.elements().hint(), " elements, not ",
         x.elements().hint());
  }
  return {result};
}

Tensors evaluate_reshape(const Evaluation& node) { return {node.operands[0].view(node.result)}; }

Types infer_transpose(const Signature& node) {
  const SymbolicType& x = node.operand(0);
  const Ints perm = node.axis_list("perm", x.shape.size());
  if (perm.size() != x.shape.size()) fail("'perm' is ", perm, ", but must name every axis");
  SymbolicType result{x.dtype, {}};
  for (const int64_t axis : perm) result.shape.push_back(x.shape[axis]);
  return {result};
}

Tensors evaluate_transpose(const Evaluation& node) {
  return {transposed_tensor(node.operands[0], node.attrs.get_ints("perm"))};
}

Types infer_broadcast(const Signature& node) {
  const SymbolicType& x = node.operand(0);
  const Extents shape = node.shape();
  if (broadcast_together(x.shape, shape) != shape)
    fail("the shape ", hints_of(x.shape), " does not broadcast to ", hints_of(shape));
  return {{x.dtype, shape}};
}

Tensors evaluate_broadcast(const Evaluation& node) {
  const Tensor& x = node.operands[0];
  const Shape& shape = node.result.shape;
  return {gather_strided(shape, {x, 0, broadcast_strides(x.shape(), shape.size())})};
}

bool slice_fits(Extent extent, Extent start, int64_t step, Extent count) {
  int64_t hint = 0;
  if (__builtin_mul_overflow(step, count.hint() - 1, &hint) ||
      __builtin_add_overflow(hint, start.hint(), &hint))
    return false;
  const Extent last = start + step * (count - 1);
  return holds((step > 0 ? start : last) >= 0) && holds((step > 0 ? last : start) < extent);
}

Types infer_slice(const Signature& node) {
  const SymbolicType& x = node.operand(0);
  const size_t rank = x.shape.size();
  node.extents_per_axis("shape", rank, 0);
  const Extents shape = node.shape();
  Extents starts = node.extents_per_axis("starts", rank, INT64_MIN);
  Ints steps = node.per_axis("steps", rank, INT64_MIN, 1);
  for (size_t axis = 0; axis < rank; ++axis) {
    if (steps[axis] == 0) fail("the step on axis ", axis, " is 0");
    if (shape[axis] != 0 && !slice_fits(x.shape[axis], starts[axis], steps[axis], shape[axis])) {
      fail(shape[axis].hint(), " elements from ", starts[axis].hint(), " in steps of ", steps[axis],
           " are out of range on axis ", axis);
    }
    // Numbers that choose nothing could otherwise be of any size.
    if (shape[axis] == 0 || shape[axis] == 1) steps[axis] = 1;
    if (shape[axis] == 0) starts[axis] = 0;
  }
  node.store("starts", starts);
  node.store("steps", steps);
  return {{x.dtype, shape}};
}

// A view of `tensor` whose first element is at `starts`.
StridedView view_from(const Tensor& tensor, const Ints& starts) {
  StridedView view{tensor, 0, dense_strides(tensor.shape())};
  for (size_t axis = 0; axis < starts.size(); ++axis)
    view.offset += starts[axis] * view.strides[axis];
  return view;
}

Tensors evaluate_slice(const Evaluation& node) {
  StridedView view = view_from(node.operands[0], node.attrs.get_ints("starts"));
  const Ints steps = node.attrs.get_ints("steps");
  for (size_t axis = 0; axis < steps.size(); ++axis) view.strides[axis] *= steps[axis];
  return {gather_strided(node.result.shape, view)};
}

Types infer_pad(const Signature& node) {
  SymbolicType result{node.common_dtype(), node.operand(0).shape};
  if (!node.operand(1).shape.empty()) fail("the fill value must have rank 0");
  const Extents low = node.extents_per_axis("low", result.shape.size(), 0);
  const Extents high = node.extents_per_axis("high", result.shape.size(), 0);
  for (size_t axis = 0; axis < low.size(); ++axis)
    result.shape[axis] = extent_sum(extent_sum(result.shape[axis], low[axis]), high[axis]);
  return {result};
}

void place_at(const Tensor& piece, const Tensor& whole, const Ints& starts) {
  copy_strided(piece.shape(), view_from(piece, {}), view_from(whole, starts));
}

Tensors evaluate_pad(const Evaluation& node) {
  const Shape& shape = node.result.shape;
  const Tensor result = gather_strided(shape, {node.operands[1], 0, Ints(shape.size(), 0)});
  place_at(node.operands[0], result, node.attrs.get_ints("low"));
  return {result};
}

Types infer_concat(const Signature& node) {
  SymbolicType result{node.common_dtype(), node.operand(0).shape};
  const int64_t axis = node.axis(result.shape.size());
  Extent total = 0;
  for (size_t i = 0; i < node.operand_count(); ++i) {
    const Extents& shape = node.operand(i).shape;
    if (shape.size() == result.shape.size()) result.shape[axis] = shape[axis];
    if (!holds_equal(shape, result.shape)) {
      fail("the shapes ", hints_of(node.operand(0).shape), " and ", hints_of(shape),
           " may differ only on axis ", axis);
    }
    total = extent_sum(total, shape[axis]);
  }
  result.shape[axis] = total;
  return {result};
}

Tensors evaluate_concat(const Evaluation& node) {
  const int64_t axis = node.attrs.get_int("axis");
  const Tensor result(node.result);
  Ints starts(node.result.shape.size(), 0);
  for (const Tensor& piece : node.operands) {
    place_at(piece, result, starts);
    starts[axis] += piece.shape()[axis];
  }
  return {result};
}

Types infer_gather(const Signature& node) {
  const Extents& x = node.operand(0).shape;
  const Extents& indices = node.operand(1).shape;
  require_type(node.operand(1).dtype, kIntegers, "the indices");
  const int64_t axis = node.axis(x.size(), 0);
  const int64_t batch_dims = node.integer("batch_dims", 0);
  if (batch_dims < 0 || batch_dims > axis || batch_dims > std::ssize(indices))
    fail("'batch_dims' is ", batch_dims, ", but must lie within the axis and the indices' rank");
  if (!holds_equal(std::span(x).first(batch_dims), std::span(indices).first(batch_dims))) {
    fail("the shapes ", hints_of(x), " and ", hints_of(indices), " differ in their first ",
         batch_dims, " extents");
  }
  Extents shape(x.begin(), x.begin() + axis);
  shape.insert(shape.end(), indices.begin() + batch_dims, indices.end());
  shape.insert(shape.end(), x.begin() + axis + 1, x.end());
  return {{node.operand(0).dtype, shape}};
}

Tensors evaluate_gather(const Evaluation& node) {
  const Shape shape = node.operands[0].shape();
  const int64_t axis = node.attrs.get_int("axis");
  const int64_t batches = extent_product(shape, 0, node.attrs.get_int("batch_dims"));
  const int64_t outer = extent_product(shape, 0, axis);
  const int64_t inner = extent_product(shape, axis + 1, std::ssize(shape));
  const int64_t picks = node.operands[1].elements() / batches;
  const Elements x(node.operands[0]);
  const Elements indices(node.operands[1]);
  const Tensor result(node.result);
  const Elements out(result);
  for (int64_t row = 0; row < outer; ++row) {
    const int64_t batch = row / (outer / batches);
    for (int64_t pick = 0; pick < picks; ++pick) {
      const int64_t index = checked_index(indices, batch * picks + pick, shape[axis]);
      std::memcpy(out.at((row * picks + pick) * inner), x.at((row * shape[axis] + index) * inner),
                  inner * x.width());
    }
  }
  return {result};
}

Types infer_window(const Signature& node) {
  SymbolicType result = node.operand(0);
  const size_t count = node.shape("sizes").size();
  if (count > result.shape.size()) fail("'sizes' has more entries than the operand has axes");
  const Extents sizes = node.extents_per_axis("sizes", count, 1);
  const Ints strides = node.per_axis("strides", count, 1, 1);
  const Ints dilations = node.per_axis("dilations", count, 1, 1);
  const size_t leading = result.shape.size() - count;
  for (size_t i = 0; i < count; ++i) {
    Extent& extent = result.shape[leading + i];
    extent = window_positions(extent, sizes[i], strides[i], dilations[i]);
  }
  result.shape.insert(result.shape.end(), sizes.begin(), sizes.end());
  return {result};
}

Tensors evaluate_window(const Evaluation& node) {
  const Shape& shape = node.result.shape;
  const Ints strides = node.attrs.get_ints("strides");
  const Ints dilations = node.attrs.get_ints("dilations");
  StridedView view = view_from(node.operands[0], {});
  const size_t rank = view.strides.size();
  view.strides.resize(shape.size());
  for (size_t i = 0; i < strides.size(); ++i) {
    const size_t position_axis = rank - strides.size() + i;
    const int64_t step = view.strides[position_axis];
    // A step that is never taken may be too large to multiply.
    view.strides[position_axis] = shape[position_axis] > 1 ? step * strides[i] : 0;
    view.strides[rank + i] = shape[rank + i] > 1 ? step * dilations[i] : 0;
  }
  return {gather_strided(shape, view)};
}

}  // namespace

std::vector<Primitive> movement_primitives() {
  constexpr OpClass kClass = OpClass::Movement;
  return {
      {"Reshape", kClass, {1, 1}, kAllTypes, infer_reshape, evaluate_reshape},
      {"Transpose", kClass, {1, 1}, kAllTypes, infer_transpose, evaluate_transpose},
      {"Broadcast", kClass, {1, 1}, kAllTypes, infer_broadcast, evaluate_broadcast},
      {"Slice", kClass, {1, 1}, kAllTypes, infer_slice, evaluate_slice},
      {"Pad", kClass, {2, 2}, kAllTypes, infer_pad, evaluate_pad},
      {"Concat", kClass, {1, SIZE_MAX}, kAllTypes, infer_concat, evaluate_concat},
      {"Gather", kClass, {2, 2}, kAllTypes, infer_gather, evaluate_gather},
      {"Window", kClass, {1, 1}, kAllTypes, infer_window, evaluate_window},
  };
}

}  // namespace fusewright::core
