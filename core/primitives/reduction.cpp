// Reduce, ArgReduce, Accumulate, Scan, Sort and Scatter. Floats accumulate in double.
#include <algorithm>
#include <cstring>
#include <limits>

#include "primitives/arithmetic.hpp"
#include "primitives/complex.hpp"
#include "primitives/primitive.hpp"
#include "primitives/strided.hpp"

namespace fusewright::core {
namespace {

// One `kind` of reduction on one element type.
struct Reducer {
  Lane identity;
  Lane (*combine)(Lane, Lane);
};

Reducer float_reducer(const std::string& kind) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (kind == "sum") return {{.f = 0}, [](Lane a, Lane b) { return Lane{.f = a.f + b.f}; }};
  if (kind == "prod") return {{.f = 1}, [](Lane a, Lane b) { return Lane{.f = a.f * b.f}; }};
  if (kind == "max")
    return {{.f = -kInfinity}, [](Lane a, Lane b) { return Lane{.f = float_max(a.f, b.f)}; }};
  return {{.f = kInfinity}, [](Lane a, Lane b) { return Lane{.f = float_min(a.f, b.f)}; }};
}

Reducer reducer_for(const std::string& kind, DType dtype) {
  if (is_float(dtype)) return float_reducer(kind);
  if (kind == "sum") return {{.u = 0}, [](Lane a, Lane b) { return Lane{.u = a.u + b.u}; }};
  if (kind == "prod") return {{.u = 1}, [](Lane a, Lane b) { return Lane{.u = a.u * b.u}; }};
  const auto [lowest, highest] = integer_range(dtype);
  if (is_signed(dtype)) {
    if (kind == "max") return {lowest, [](Lane a, Lane b) { return a.i < b.i ? b : a; }};
    return {highest, [](Lane a, Lane b) { return b.i < a.i ? b : a; }};
  }
  if (kind == "max") return {lowest, [](Lane a, Lane b) { return a.u < b.u ? b : a; }};
  return {highest, [](Lane a, Lane b) { return b.u < a.u ? b : a; }};
}

void check_kind_suits(const std::string& kind, DType dtype) {
  if (dtype == DType::Bool && (kind == "sum" || kind == "prod"))
    fail("the element type bool has no ", kind, "; it has max and min");
  if (is_complex(dtype) && kind != "sum")
    fail("the element type ", dtype, " has no ", kind, "; it has only sum");
}

void read_kind(const Signature& node) {
  check_kind_suits(node.choice("kind", {"sum", "prod", "max", "min"}), node.operand(0).dtype);
}

Extents reduced_shape(const Extents& shape, const Ints& axes, bool keep_dims) {
  Extents result;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const bool is_reduced = std::ranges::binary_search(axes, axis);
    if (!is_reduced || keep_dims) result.push_back(is_reduced ? 1 : shape[axis]);
  }
  return result;
}

Types infer_reduce(const Signature& node) {
  const SymbolicType& x = node.operand(0);
  read_kind(node);
  const Ints axes = node.axes(x.shape.size());
  return {{x.dtype, reduced_shape(x.shape, axes, node.flag("keep_dims"))}};
}

// `start`, if there is one, has a value to combine with each result.
Tensor reduce_tensor(const Evaluation& node, const Tensor& x, const Reducer& reducer,
                     const std::optional<Elements>& start) {
  const Ints axes = node.attrs.get_ints("axes");
  Ints perm;
  for (int64_t axis = 0, rank = std::ssize(x.shape()); axis < rank; ++axis) {
    if (!std::ranges::binary_search(axes, axis)) perm.push_back(axis);
  }
  perm.insert(perm.end(), axes.begin(), axes.end());
  const Tensor rows = transposed_tensor(x, perm);
  const Elements in(rows);
  const Tensor result(node.result);
  const Elements out(result);
  const int64_t count = result.elements();
  const int64_t length = x.elements() / count;
  for (int64_t row = 0; row < count; ++row) {
    Lane total = reducer.identity;
    for_each_block(length, [&](int64_t first, std::span<Lane> lanes) {
      in.load(row * length + first, 1, lanes);
      Lane partial = reducer.identity;
      for (const Lane lane : lanes) partial = reducer.combine(partial, lane);
      total = reducer.combine(total, partial);
    });
    if (start) total = reducer.combine(start->get(row), total);
    round_as_computed(out.dtype(), {&total, 1});
    out.set(row, total);
  }
  return result;
}

Tensors evaluate_reduce(const Evaluation& node) {
  if (node.attrs.get_ints("axes").empty()) return node.operands;
  const Reducer reducer = reducer_for(node.attrs.get_string("kind"), node.result.dtype);
  return {reduce_tensor(node, node.operands[0], reducer, std::nullopt)};
}

Types infer_accumulate(const Signature& node) {
  node.common_dtype();
  const Extents& acc = node.operand(0).shape;
  const Extents& x = node.operand(1).shape;
  const Ints axes = node.axes(x.size());
  const Extents sum = reduced_shape(x, axes, acc.size() == x.size());
  if (!holds_equal(acc, sum))
    fail("the accumulator has the shape ", hints_of(acc), ", but the sum has ", hints_of(sum));
  return {node.operand(0)};
}

Tensors evaluate_accumulate(const Evaluation& node) {
  const Reducer sum = reducer_for("sum", node.result.dtype);
  return {reduce_tensor(node, node.operands[1], sum, Elements(node.operands[0]))};
}

// The lines of a tensor along one axis.
struct Lines {
  Lines(const Tensor& x, int64_t axis)
      : length(x.shape()[axis]),
        stride(extent_product(x.shape(), axis + 1, std::ssize(x.shape()))),
        count(x.elements() / length) {}

  int64_t first(int64_t line) const { return line / stride * stride * length + line % stride; }

  int64_t length;
  int64_t stride;
  int64_t count;
};

// An unsigned number that orders as the element does, with NaN last and the two zeros equal.
uint64_t order_key(Lane lane, DType dtype) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if (!is_float(dtype)) return is_signed(dtype) ? lane.u ^ kSign : lane.u;
  if (std::isnan(lane.f)) return UINT64_MAX;
  if (lane.f == 0) return kSign;
  return lane.f < 0 ? ~lane.u : lane.u | kSign;
}

Types infer_arg_reduce(const Signature& node) {
  const Extents& shape = node.operand(0).shape;
  node.choice("kind", {"max", "min"});
  node.flag("last");
  const int64_t axis = node.axis(shape.size());
  if (shape[axis] == 0) fail("axis ", axis, " is empty, so it has no extreme");
  return {{DType::Int64, reduced_shape(shape, {axis}, node.flag("keep_dims"))}};
}

Tensors evaluate_arg_reduce(const Evaluation& node) {
  const Elements in(node.operands[0]);
  const Lines lines(node.operands[0], node.attrs.get_int("axis"));
  const bool wants_min = node.attrs.get_string("kind") == "min";
  const bool wants_last = node.attrs.get_bool("last");
  const auto merit = [&](Lane lane) {
    const uint64_t key = order_key(lane, in.dtype());
    const bool is_nan = is_float(in.dtype()) && std::isnan(lane.f);
    return wants_min && !is_nan ? ~key : key;
  };
  const Tensor result(node.result);
  for (int64_t line = 0; line < lines.count; ++line) {
    int64_t position = 0;
    uint64_t best = 0;
    for_each_block(lines.length, [&](int64_t start, std::span<Lane> lanes) {
      in.load(lines.first(line) + start * lines.stride, lines.stride, lanes);
      for (int64_t i = 0; i < std::ssize(lanes); ++i) {
        const uint64_t candidate = merit(lanes[i]);
        if (candidate < best || (candidate == best && !wants_last)) continue;
        best = candidate;
        position = start + i;
      }
    });
    result.data<int64_t>()[line] = position;
  }
  return {result};
}

Types infer_scan(const Signature& node) {
  read_kind(node);
  node.axis(node.operand(0).shape.size());
  node.flag("reverse");
  node.flag("exclusive");
  return {node.operand(0)};
}

Tensors evaluate_scan(const Evaluation& node) {
  const Elements in(node.operands[0]);
  const Lines lines(node.operands[0], node.attrs.get_int("axis"));
  const Reducer reducer = reducer_for(node.attrs.get_string("kind"), in.dtype());
  const bool reverse = node.attrs.get_bool("reverse");
  const bool exclusive = node.attrs.get_bool("exclusive");
  const int64_t step = reverse ? -lines.stride : lines.stride;
  const Tensor result(node.result);
  const Elements out(result);
  for (int64_t line = 0; line < lines.count; ++line) {
    const int64_t first = lines.first(line) + (reverse ? (lines.length - 1) * lines.stride : 0);
    Lane running = reducer.identity;
    for_each_block(lines.length, [&](int64_t start, std::span<Lane> lanes) {
      in.load(first + start * step, step, lanes);
      for (Lane& lane : lanes) {
        const Lane before = std::exchange(running, reducer.combine(running, lane));
        lane = exclusive ? before : running;
      }
      round_as_computed(out.dtype(), lanes);
      out.store(first + start * step, step, lanes);
    });
  }
  return {result};
}

Types infer_sort(const Signature& node) {
  const SymbolicType& x = node.operand(0);
  node.axis(x.shape.size());
  node.flag("descending");
  return {x, {DType::Int64, x.shape}};
}

Tensors evaluate_sort(const Evaluation& node) {
  const Elements in(node.operands[0]);
  const Lines lines(node.operands[0], node.attrs.get_int("axis"));
  const uint64_t flip = node.attrs.get_bool("descending") ? UINT64_MAX : 0;
  const Tensor values(node.result);
  const Tensor positions(Type{DType::Int64, node.result.shape});
  const Elements out(values);
  // The position breaks ties, which makes the sort stable.
  std::vector<std::pair<uint64_t, int64_t>> keyed(lines.length);
  for (int64_t line = 0; line < lines.count; ++line) {
    const auto index = [&, first = lines.first(line)](int64_t i) {
      return first + i * lines.stride;
    };
    for (int64_t i = 0; i < lines.length; ++i)
      keyed[i] = {order_key(in.get(index(i)), in.dtype()) ^ flip, i};
    std::sort(keyed.begin(), keyed.end());
    for (int64_t i = 0; i < lines.length; ++i) {
      std::memcpy(out.at(index(i)), in.at(index(keyed[i].second)), in.width());
      positions.data<int64_t>()[index(i)] = keyed[i].second;
    }
  }
  return {values, positions};
}

Types infer_scatter(const Signature& node) {
  const SymbolicType& base = node.operand(0);
  check_kind_suits(node.choice("kind", {"replace", "sum", "prod", "max", "min"}, "replace"),
                   base.dtype);
  require_type(node.operand(1).dtype, kIntegers, "the indices");
  if (base.shape.empty()) fail("the base must have rank 1 or more");
  SymbolicType updates{base.dtype, node.operand(1).shape};
  updates.shape.insert(updates.shape.end(), base.shape.begin() + 1, base.shape.end());
  if (node.operand(2).dtype != base.dtype || !holds_equal(node.operand(2).shape, updates.shape)) {
    fail("the updates must have the type and shape ", updates.hinted(), ", not ",
         node.operand(2).hinted());
  }
  return {base};
}

Tensors evaluate_scatter(const Evaluation& node) {
  const std::string kind = node.attrs.get_string("kind");
  const bool replaces = kind == "replace";
  const Reducer reducer = replaces ? Reducer{} : reducer_for(kind, node.result.dtype);
  const Elements indices(node.operands[1]);
  const Elements updates(node.operands[2]);
  const Tensor result(node.result);
  const Elements out(result);
  std::memcpy(result.data(), node.operands[0].data(), result.bytes());
  const int64_t rows = node.result.shape[0];
  const int64_t length = result.elements() / rows;
  LaneBlock given;
  for (int64_t i = 0, count = node.operands[1].elements(); i < count; ++i) {
    const int64_t first = checked_index(indices, i, rows) * length;
    if (replaces) {
      std::memcpy(out.at(first), updates.at(i * length), length * out.width());
      continue;
    }
    for_each_block(length, [&](int64_t start, std::span<Lane> lanes) {
      out.load(first + start, 1, lanes);
      updates.load(i * length + start, 1, {given.data(), lanes.size()});
      for (size_t j = 0; j < lanes.size(); ++j) lanes[j] = reducer.combine(lanes[j], given[j]);
      round_as_computed(out.dtype(), lanes);
      out.store(first + start, 1, lanes);
    });
  }
  return {result};
}

}  // namespace

std::vector<Primitive> reduction_primitives() {
  constexpr OpClass kClass = OpClass::Reduction;
  return {
      {"Reduce", kClass, {1, 1}, kOrdered, infer_reduce, evaluate_reduce, complex_sum},
      {"ArgReduce", kClass, {1, 1}, kOrdered, infer_arg_reduce, evaluate_arg_reduce},
      {"Accumulate", kClass, {2, 2}, kNumbers, infer_accumulate, evaluate_accumulate},
      {"Scan", kClass, {1, 1}, kOrdered, infer_scan, evaluate_scan},
      {"Sort", kClass, {1, 1}, kOrdered, infer_sort, evaluate_sort},
      {"Scatter", kClass, {3, 3}, kOrdered, infer_scatter, evaluate_scatter},
  };
}

}  // namespace fusewright::core
