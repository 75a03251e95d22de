#include <algorithm>
#include <cmath>

#include "codes.hpp"
#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

Results constant(Call& call) {
  const Graph graph = call.graph();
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
  return broadcast(call.graph().constant(fill.view({fill.dtype(), {}})), call.known_ints(0));
}

Results shape_of(Call& call) {
  const Shape shape = call.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](const char* name, int64_t fallback) {
    const int64_t position = call.get_int(name, fallback);
    return std::clamp<int64_t>(position < 0 ? position + rank : position, 0, rank);
  };
  const int64_t start = bound("start", 0);
  const int64_t end = std::max(start, bound("end", rank));
  return int_list(call.graph(), Ints(shape.begin() + start, shape.begin() + end));
}

Results size_of(Call& call) { return int_constant(call.graph(), call.input(0).elements()); }

int64_t range_length(const Tensor& start, const Tensor& limit, const Tensor& delta) {
  if (delta.get_float(0) == 0) fail("the step is 0");
  if (is_integer(start.dtype())) {
    const int64_t span = checked_add(limit.get_int(0), checked_mul(start.get_int(0), -1));
    const int64_t sign = delta.get_int(0) < 0 ? -1 : 1;
    const int64_t length = ceil_div(checked_mul(span, sign), checked_mul(delta.get_int(0), sign));
    return std::max<int64_t>(length, 0);
  }
  const double length = std::ceil((limit.get_float(0) - start.get_float(0)) / delta.get_float(0));
  if (std::isnan(length) || length > 0x1p62) fail("the length ", length, " is too large");
  return static_cast<int64_t>(std::max(length, 0.0));
}

Results range(Call& call) {
  const auto operand = [&](size_t index) { return call.known(reshape(call.input(index), {})); };
  const Tensor start = operand(0);
  const Tensor limit = operand(1);
  const Tensor delta = operand(2);
  const Graph graph = call.graph();
  if (call.opset() >= 27) call.ignore("stash_type");  // float32 holds every product of two halves.
  const DType working = is_half(start.dtype()) ? DType::Float32 : start.dtype();
  Value steps = iota(graph, range_length(start, limit, delta), working);
  if (delta.get_float(0) != 1) steps = steps * widened(graph.constant(delta));
  if (start.get_float(0) != 0) steps = steps + widened(graph.constant(start));
  return cast(steps, start.dtype());
}

// For each element of x's last two axes, its column minus its row.
Value diagonal_numbers(Value x) {
  const auto matrix = x.dims().last(2);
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
  const int64_t depth = call.known(reshape(call.input(1), {})).get_int(0);
  const Value choices = reshape(call.input(2), {2});
  const int64_t axis = axis_index(call.get_int("axis", -1), call.input(0).rank() + 1);
  Value indices = insert_axis(cast(call.input(0), DType::Int64), axis);
  if (call.opset() >= 11) indices = select(apply("Less", indices, 0.0), indices + depth, indices);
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
