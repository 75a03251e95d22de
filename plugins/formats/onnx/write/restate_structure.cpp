#include <cmath>

#include "values.hpp"
#include "write/restate.hpp"

namespace fusewright::onnx {
namespace {

Value zeros(Graph graph, const Type& type) {
  return broadcast(int_constant(graph, 0, type.dtype), type.shape);
}

// Each axis is gathered into [positions, size], and then the sizes move to the end.
Value gathered_windows(Value x, const Ints& sizes, const Ints& strides, const Ints& dilations) {
  const Graph graph = x.graph();
  const int64_t count = std::ssize(sizes);
  const int64_t leading = x.rank() - count;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t axis = leading + 2 * i;
    const int64_t positions = (x.dims()[axis] - (sizes[i] - 1) * dilations[i] - 1) / strides[i] + 1;
    const Value starts = along(iota(graph, positions) * strides[i], 0, 2);
    x = gather(x, starts + iota(graph, sizes[i]) * dilations[i], axis);
  }
  Ints perm = count_from(0, leading);
  for (const int64_t first : {leading, leading + 1})
    for (int64_t i = 0; i < count; ++i) perm.push_back(first + 2 * i);
  return permuted(x, perm);
}

// A batch position is folded into each index, after its range has been checked on its own.
Value gather_in_batches(Value x, Value indices, int64_t axis, int64_t batch_rank) {
  const Graph graph = x.graph();
  const int64_t extent = x.dims()[axis];
  const auto batch = x.dims().first(batch_rank);
  const int64_t batches = element_count(batch);
  const Value checked = gather(iota(graph, extent), indices, 0);
  const Shape spread = joined(batch, Shape(indices.rank() - batch_rank, 1));
  const Value rows = checked + reshape(iota(graph, batches) * extent, spread);
  const Value front = move_axis(x, axis, batch_rank);
  const Shape table = joined(Shape{batches * extent}, front.dims().subspan(batch_rank + 1));
  Value result = gather(reshape(front, table), rows, 0);
  for (int64_t i = 0; i < axis - batch_rank; ++i)
    result = move_axis(result, indices.rank() + i, batch_rank + i);
  return result;
}

Value moved_along(Value x, Value fill, int64_t axis, int64_t distance) {
  Ints low(x.rank(), 0);
  Ints high(x.rank(), 0);
  low[axis] = distance;
  high[axis] = -distance;
  return pad(x, fill, low, high);
}

// Each step doubles the stretch that an element has combined.
Value scan_by_doubling(Value x, AttrsView attrs) {
  const std::string kind = attrs.get_string("kind");
  const int64_t axis = attrs.get_int("axis");
  const int64_t direction = attrs.get_bool("reverse") ? -1 : 1;
  const char* op = kind == "prod" ? "Mul" : kind == "max" ? "Max" : "Min";
  const double neutral = kind == "prod" ? 1 : kind == "max" ? -HUGE_VAL : HUGE_VAL;
  Value running = widened(x);
  const Value fill = scalar_like(running, x.dtype() == DType::Bool && kind == "max" ? 0 : neutral);
  if (attrs.get_bool("exclusive")) running = moved_along(running, fill, axis, direction);
  for (int64_t reach = 1; reach < x.dims()[axis]; reach *= 2)
    running = apply(op, running, moved_along(running, fill, axis, direction * reach));
  return cast(running, x.dtype());
}

Value with_zeros_between(Value x, int64_t axis, int64_t spacing) {
  if (spacing == 1 || x.dims()[axis] == 0) return x;
  Shape merged = x.shape();
  merged[axis] *= spacing;
  Ints high(x.rank() + 1, 0);
  high[axis + 1] = spacing - 1;
  const Value spaced = pad(insert_axis(x, axis + 1), scalar_like(x, 0), Ints(high.size(), 0), high);
  return slice_axis(reshape(spaced, merged), axis, 0, merged[axis] - spacing + 1);
}

// Runtimes convolve in float32 only, so other types go through a matrix product.
Value convolve_as_product(Value x, Value weights, AttrsView attrs, const Shape& result) {
  const int64_t groups = attrs.get_int("groups");
  const int64_t spatial = x.rank() - 2;
  const int64_t depth = element_count(weights.dims().subspan(1));
  const Ints kernel = joined({}, weights.dims().subspan(2));
  const Value windows =
      gathered_windows(x, kernel, attrs.get_ints("strides"), attrs.get_ints("dilations"));
  const Ints perm = joined(joined(Ints{0, 1}, count_from(2 + spatial, 2 + 2 * spatial)),
                           count_from(2, 2 + spatial));
  const int64_t positions = element_count(std::span(result).subspan(2));
  const Value columns = reshape(permuted(windows, perm), {result[0], groups, depth, positions});
  return reshape(apply("MatMul", reshape(weights, {groups, result[1] / groups, depth}), columns),
                 result);
}

Value plain_convolution(Node node) {
  const AttrsView attrs = node.attrs();
  const Ints spacings = attrs.get_ints("input_dilations");
  const Ints low = attrs.get_ints("low");
  const Ints high = attrs.get_ints("high");
  Value x = node.input(0);
  if (node.input(1).elements() == 0) return zeros(node.graph(), node.output().type());
  const bool native = (is_half(x.dtype()) || x.dtype() == DType::Float32) && !low.empty();
  bool plain = native;
  for (size_t i = 0; i < low.size(); ++i)
    plain = plain && spacings[i] == 1 && low[i] >= 0 && high[i] >= 0;
  if (plain) return {};

  for (int64_t i = 0; i < std::ssize(spacings); ++i) x = with_zeros_between(x, 2 + i, spacings[i]);
  x = pad(x, scalar_like(x, 0), joined(Ints(2, 0), low), joined(Ints(2, 0), high));
  if (!native) return convolve_as_product(x, node.input(1), attrs, node.output().shape());
  const Attrs rest = attrs;
  for (const char* name : {"input_dilations", "low", "high"}) rest.erase(name);
  return node.graph().add("Conv", {x, node.input(1)}, rest);
}

Value accumulated(Value start, Value terms, const Ints& axes) {
  const Value sum = reshape(reduce("sum", widened(terms), axes, false), start.shape());
  return cast(widened(start) + sum, start.dtype());
}

}  // namespace

Value restate_structure(Node node) {
  const std::string_view op = node.op();
  const AttrsView attrs = node.attrs();
  if (op == "Clean") return zeros(node.graph(), node.output().type());
  if (op == "Conv") return plain_convolution(node);
  if (op == "Accumulate") return accumulated(node.input(0), node.input(1), attrs.get_ints("axes"));
  if (op == "Scan" && attrs.get_string("kind") != "sum")
    return scan_by_doubling(node.input(0), attrs);
  if (op == "Gather" && attrs.get_int("batch_dims") > 0)
    return gather_in_batches(node.input(0), node.input(1), attrs.get_int("axis"),
                             attrs.get_int("batch_dims"));
  if (op != "Window") return {};
  return gathered_windows(node.input(0), attrs.get_ints("sizes"), attrs.get_ints("strides"),
                          attrs.get_ints("dilations"));
}

}  // namespace fusewright::onnx
