#include <algorithm>
#include <cmath>

#include "codes.hpp"
#include "ops/quantized.hpp"

namespace fusewright::onnx {
namespace {

Results constant(Call& call) {
  const Graph graph = call.graph();
  if (call.has(kNarrowShape)) return stored_narrow_tensor(call);
  if (call.has("value")) return graph.constant(call.get_tensor("value"));
  if (call.has("sparse_value")) return graph.constant(call.get_tensor("sparse_value"));
  if (call.has("value_int")) return int_constant(graph, call.get_int("value_int"));
  if (call.has("value_ints")) return int_list(graph, call.get_ints("value_ints"));
  if (call.has("value_float"))
    return graph.constant(Tensor::scalar(DType::Float32, call.get_float("value_float")));
  if (!call.has("value_floats")) fail("it has no value");
  return float_list(graph, call.get_floats("value_floats"), DType::Float32);
}

Results constant_of_shape(Call& call) {
  const Tensor fill =
      call.has("value") ? call.get_tensor("value") : Tensor::scalar(DType::Float32, 0);
  if (fill.elements() != 1) fail("attribute 'value' must hold one element, not ", fill.type());
  return broadcast(call.graph().constant(fill.view({fill.dtype(), {}})), call.known_extents(0));
}

Results shape_of(Call& call) {
  const Extents shape = call.input(0).extents();
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t position = call.get_int(name, fallback);
    return std::clamp<int64_t>(position < 0 ? position + rank : position, 0, rank);
  };
  const int64_t start = bound("start", 0);
  const int64_t end = std::max(start, bound("end", rank));
  return extent_list(call.graph(), Extents(shape.begin() + start, shape.begin() + end));
}

Results size_of(Call& call) {
  return call.graph().extent_value(product_of(call.input(0).extents()));
}

Value integer_range(Call& call, DType dtype) {
  const Extent start = call.known_extent(0);
  const Extent span = checked_add(call.known_extent(1), checked_mul(start, -1));
  const int64_t step = call.known_int(2);
  if (step == 0) fail("the step is 0");
  const int64_t sign = step < 0 ? -1 : 1;
  const Extent distance = checked_mul(span, sign);
  Value steps = iota(call.graph(),
                     holds(distance > 0) ? ceil_div(distance, checked_mul(step, sign)) : 0, dtype);
  if (step != 1) steps = steps * extent_like(steps, step);
  return start == 0 ? steps : steps + extent_like(steps, start);
}

Value float_range(Call& call, DType dtype) {
  const auto operand = [&](size_t index) { return widened(reshape(call.float_input(index), {})); };
  const Value start = operand(0);
  const Value step = operand(2);
  const double step_size = call.known(step).get_float(0);
  if (step_size == 0) fail("the step is 0");
  const Value origin = cast(start, DType::Float64);
  const Value length = apply("Ceil", (cast(operand(1), DType::Float64) - origin) / step_size);
  if (!call.known_truth(apply("LessEqual", apply("Max", length, 0.0), 0x1p38)))
    fail("the length ", call.known(length).get_float(0), " is too large");
  const Extent count = call.known_extents(cast(length, DType::Int64))[0];
  Value steps = iota(call.graph(), holds(count > 0) ? count : 0, start.dtype());
  if (step_size != 1) steps = steps * step_size;
  const Tensor fixed = start.constant();
  return cast(fixed && fixed.get_float(0) == 0 ? steps : steps + start, dtype);
}

Results range(Call& call) {
  const DType dtype = call.input(0).dtype();
  if (call.opset() >= 27) call.ignore("stash_type");  // Halves are computed in float32.
  return is_integer(dtype) ? integer_range(call, dtype) : float_range(call, dtype);
}

// For each element of x's last two axes, its column minus its row.
Value diagonal_numbers(Value x) {
  const Extents matrix = extents_between(x, x.rank() - 2);
  const Value rows = along(iota(x.graph(), matrix[0]), 0, 2);
  return iota(x.graph(), matrix[1]) - rows;
}

Results eye_like(Call& call) {
  const Value x = call.input(0);
  expect_rank(x, 2, 2);
  const Value diagonal = int_constant(call.graph(), call.get_int("k", 0));
  const DType dtype = call.has("dtype") ? dtype_of_code(call.get_int("dtype")) : x.dtype();
  return cast(apply("Equal", diagonal_numbers(x), diagonal), dtype);
}

Results triangle(Call& call) {
  const Value x = call.input(0);
  expect_rank(x, 2);
  const Value edge = call.item(1) ? reshape(call.input(1), {}) : int_constant(call.graph(), 0);
  const Value diagonals = diagonal_numbers(x);
  const Value kept = call.flag("upper", true) ? apply("LessEqual", edge, diagonals)
                                              : apply("LessEqual", diagonals, edge);
  return select(kept, x, scalar_like(x, 0));
}

Results one_hot(Call& call) {
  const Extent depth = call.known_extents(cast(reshape(call.input(1), {}), DType::Int64))[0];
  const Value choices = reshape(call.input(2), {2});
  const int64_t axis = axis_index(call.get_int("axis", -1), call.input(0).rank() + 1);
  Value indices = insert_axis(cast(call.input(0), DType::Int64), axis);
  if (call.opset() >= 11)
    indices = select(apply("Less", indices, 0.0), indices + extent_like(indices, depth), indices);
  const Value hot = apply("Equal", indices, along(iota(call.graph(), depth), axis, indices.rank()));
  const Value off = slice_axis(choices, 0, 0, 1);
  return select(hot, slice_axis(choices, 0, 1, 1), off);
}

// Exporters use it on masks that follow from shapes, so the result is a constant.
Results non_zero(Call& call) {
  const Value x = call.input(0);
  const Tensor truth = call.known(cast(x, DType::Bool));
  const std::span flags(truth.data<uint8_t>(), x.elements());
  const int64_t count = std::ranges::count(flags, 1);
  const Tensor coordinates(Type{DType::Int64, {x.rank(), count}});
  int64_t column = 0;
  for (int64_t position = 0; position < std::ssize(flags); ++position) {
    if (flags[position] == 0) continue;
    int64_t rest = position;
    for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
      coordinates.data<int64_t>()[axis * count + column] = rest % x.dims()[axis];
      rest /= x.dims()[axis];
    }
    ++column;
  }
  return call.graph().constant(coordinates);
}

}  // namespace

Family creation_family() {
  return {"Constants and generated tensors",
          {
              {"Constant", 1, constant, "A sparse value is made dense."},
              {"ConstantOfShape", 9, constant_of_shape, "Known: the shape."},
              {"EyeLike", 9, eye_like},
              {"NonZero", 9, non_zero, "Known: the input."},
              {"OneHot", 9, one_hot, "Known: `depth`."},
              {"Range", 11, range, "Known: all inputs."},
              {"Shape", 1, shape_of},
              {"Size", 1, size_of},
              {"Trilu", 14, triangle},
          }};
}

}  // namespace fusewright::onnx
