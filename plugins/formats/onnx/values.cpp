#include "values.hpp"

#include <algorithm>
#include <numeric>

namespace fusewright::onnx {

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("an extent is too large: ", a, " + ", b);
  return sum;
}

int64_t checked_mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail("an extent is too large: ", a, " * ", b);
  return product;
}

int64_t checked_product(std::span<const int64_t> extents) {
  return std::accumulate(extents.begin(), extents.end(), int64_t{1}, checked_mul);
}

int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }

int64_t axis_index(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Ints axis_indices(const Ints& axes, int64_t rank) {
  Ints indices;
  std::vector<bool> seen(rank);
  for (const int64_t axis : axes) {
    indices.push_back(axis_index(axis, rank));
    if (seen[indices.back()]) fail("axis ", axis, " is named twice");
    seen[indices.back()] = true;
  }
  return indices;
}

Ints count_from(int64_t first, int64_t end) {
  Ints numbers(std::max<int64_t>(end - first, 0));
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

Shape joined(std::span<const int64_t> front, std::span<const int64_t> back) {
  Shape shape(front.begin(), front.end());
  for (const int64_t extent : back) shape.push_back(extent);
  return shape;
}

void expect_rank(Value x, int64_t least, int64_t most) {
  if (x.rank() >= least && x.rank() <= most) return;
  const std::string upper = most == INT64_MAX ? " or more" : text(" to ", most);
  fail("the shape ", x.shape(), " must have rank ", least, most == least ? "" : upper);
}

void expect_count(size_t count, int64_t wanted, const char* name) {
  if (static_cast<int64_t>(count) != wanted)
    fail("'", name, "' has ", count, " entries where ", wanted, " are needed");
}

Value int_constant(Graph graph, int64_t number, DType dtype) {
  const Tensor tensor(Type{dtype, {}});
  tensor.set_int(0, number);
  return graph.constant(tensor);
}

Value int_list(Graph graph, const Ints& numbers) {
  const Tensor tensor(Type{DType::Int64, {std::ssize(numbers)}});
  std::ranges::copy(numbers, tensor.data<int64_t>());
  return graph.constant(tensor);
}

Value float_list(Graph graph, const std::vector<double>& numbers, DType dtype) {
  const Tensor tensor(Type{dtype, {std::ssize(numbers)}});
  for (int64_t i = 0; i < std::ssize(numbers); ++i) tensor.set_float(i, numbers[i]);
  return graph.constant(tensor);
}

Value iota(Graph graph, int64_t count, DType dtype) {
  return graph.add("Iota", {}, {{"dtype", dtype}, {"shape", Shape{count}}, {"axis", 0}});
}

Value widened(Value x) { return is_half(x.dtype()) ? cast(x, DType::Float32) : x; }

Value as_real(Value x) { return is_integer(x.dtype()) ? cast(x, DType::Float64) : widened(x); }

Value is_nan(Value x) { return apply("Not", apply("Equal", x, x)); }

Value along(Value vector, int64_t axis, int64_t rank) {
  Shape shape(rank - axis, 1);
  shape[0] = vector.elements();
  return reshape(vector, shape);
}

Value insert_axis(Value x, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis_index(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Value drop_axis(Value x, int64_t axis) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis_index(axis, x.rank()));
  return reshape(x, shape);
}

Value move_axis(Value x, int64_t from, int64_t to) {
  const int64_t moved = axis_index(from, x.rank());
  Ints perm = count_from(0, x.rank());
  perm.erase(perm.begin() + moved);
  perm.insert(perm.begin() + axis_index(to, x.rank()), moved);
  return permuted(x, perm);
}

Value permuted(Value x, const Ints& perm) {
  return perm == count_from(0, x.rank()) ? x : transpose(x, perm);
}

Value slice(Value x, const Ints& starts, const Ints& steps, const Shape& shape) {
  const Ints zeros(x.rank(), 0);
  const Ints ones(x.rank(), 1);
  if (shape == x.shape() && starts == zeros && steps == ones) return x;
  if (element_count(shape) == 0) return x.graph().constant(Tensor(Type{x.dtype(), shape}));
  return x.graph().add("Slice", {x}, {{"starts", starts}, {"steps", steps}, {"shape", shape}});
}

Value slice_axis(Value x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  Ints starts(x.rank(), 0);
  Ints steps(x.rank(), 1);
  Shape shape = x.shape();
  axis = axis_index(axis, x.rank());
  starts[axis] = start;
  steps[axis] = step;
  shape[axis] = count;
  return slice(x, starts, steps, shape);
}

Values split_axis(Value x, int64_t axis, const Ints& sizes) {
  const int64_t total = std::accumulate(sizes.begin(), sizes.end(), int64_t{0}, checked_add);
  if (total != x.dims()[axis] || std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }))
    fail("parts of the sizes ", sizes, " do not make up an axis of ", x.dims()[axis]);
  Values parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    parts.push_back(slice_axis(x, axis, start, size));
    start += size;
  }
  return parts;
}

Value concat(const Values& parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to join");
  axis = axis_index(axis, parts[0].rank());
  return parts.size() == 1 ? parts[0] : parts[0].graph().add("Concat", parts, {{"axis", axis}});
}

Value stack(Values parts, int64_t axis) {
  for (Value& part : parts) part = insert_axis(part, axis);
  return concat(parts, axis);
}

Value pad(Value x, Value fill, const Ints& low, const Ints& high) {
  const Ints zeros(x.rank(), 0);
  Ints before = zeros;
  Ints after = zeros;
  Ints starts = zeros;
  Shape shape = x.shape();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    before[axis] = std::max<int64_t>(low[axis], 0);
    after[axis] = std::max<int64_t>(high[axis], 0);
    starts[axis] = checked_mul(std::min<int64_t>(low[axis], 0), -1);
    shape[axis] = checked_add(shape[axis], checked_add(low[axis], high[axis]));
    if (shape[axis] < 0) fail("the padding crops more of axis ", axis, " than there is");
  }
  if (before != zeros || after != zeros)
    x = x.graph().add("Pad", {x, fill}, {{"low", before}, {"high", after}});
  return slice(x, starts, Ints(x.rank(), 1), shape);
}

Value gather(Value x, Value indices, int64_t axis, int64_t batch_dims) {
  return x.graph().add("Gather", {x, indices}, {{"axis", axis}, {"batch_dims", batch_dims}});
}

Value gather_elements(Value x, Value indices, int64_t axis) {
  expect_rank(indices, x.rank(), x.rank());
  Shape reached = indices.shape();
  reached[axis] = x.dims()[axis];
  x = slice(x, Ints(x.rank(), 0), Ints(x.rank(), 1), reached);
  const int64_t last = x.rank() - 1;
  const Value rows = move_axis(x, axis, last);
  return move_axis(gather(rows, move_axis(indices, axis, last), last, last), last, axis);
}

Value numpy_matmul(Value a, Value b) {
  const Value left = a.rank() == 1 ? insert_axis(a, 0) : a;
  Value product = apply("MatMul", left, b.rank() == 1 ? insert_axis(b, 1) : b);
  if (a.rank() == 1) product = drop_axis(product, -2);
  return b.rank() == 1 ? drop_axis(product, -1) : product;
}

}  // namespace fusewright::onnx
