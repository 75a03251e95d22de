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
  int64_t product = 1;
  for (const int64_t extent : extents) product = checked_mul(product, extent);
  return product;
}

Extent checked_add(Extent a, Extent b) {
  checked_add(a.hint(), b.hint());
  return a + b;
}

Extent checked_mul(Extent a, Extent b) {
  checked_mul(a.hint(), b.hint());
  return a * b;
}

Extent checked_product(std::span<const Extent> extents) {
  checked_product(hints_of(extents));
  return product_of(extents);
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

Extents joined(std::span<const Extent> front, std::span<const Extent> back) {
  Extents shape(front.begin(), front.end());
  for (const Extent extent : back) shape.push_back(extent);
  return shape;
}

Extents extents_between(Value x, int64_t first, int64_t end) {
  const Extents all = x.extents();
  return {all.begin() + first, all.begin() + std::min(end, x.rank())};
}

bool is_empty(Value x) { return x.hinted_type().elements() == 0; }

bool has_one_element(Value x) { return x.hinted_type().elements() == 1; }

void expect_rank(Value x, int64_t least, int64_t most) {
  if (x.rank() >= least && x.rank() <= most) return;
  const std::string upper = most == INT64_MAX ? " or more" : text(" to ", most);
  fail("the shape ", hints_of(x.extents()), " must have rank ", least, most == least ? "" : upper);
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

Value extent_list(Graph graph, const Extents& extents) {
  if (all_numbers(extents)) return int_list(graph, hints_of(extents));
  Values elements;
  for (const Extent extent : extents) {
    elements.push_back(extent.number() ? int_list(graph, {extent.hint()})
                                       : reshape(graph.extent_value(extent), {1}));
  }
  return concat(elements, 0);
}

Value iota(Graph graph, Extent count, DType dtype) {
  return graph.add("Iota", {}, {{"dtype", dtype}, {"shape", Extents{count}}, {"axis", 0}});
}

Value widened(Value x) { return is_half(x.dtype()) ? cast(x, DType::Float32) : x; }

Value as_real(Value x) { return is_integer(x.dtype()) ? cast(x, DType::Float64) : widened(x); }

Value is_nan(Value x) { return apply("Not", apply("Equal", x, x)); }

Value along(Value vector, int64_t axis, int64_t rank) {
  Extents shape(rank - axis, 1);
  shape[0] = product_of(vector.extents());
  return reshape(vector, shape);
}

Value insert_axis(Value x, int64_t axis) {
  Extents shape = x.extents();
  shape.insert(shape.begin() + axis_index(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Value drop_axis(Value x, int64_t axis) {
  Extents shape = x.extents();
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

Value slice(Value x, const Sizes& starts, const Ints& steps, const Sizes& shape) {
  const Extents& first = starts;
  const Extents& counts = shape;
  if (counts == x.extents() && first == Extents(x.rank()) && steps == Ints(x.rank(), 1)) return x;
  if (std::ranges::any_of(counts, [](Extent count) { return holds(equal(count, 0)); })) {
    if (!all_numbers(counts)) return broadcast(scalar_like(x, 0), counts);
    return x.graph().constant(Tensor(Type{x.dtype(), hints_of(counts)}));
  }
  return x.graph().add("Slice", {x}, {{"starts", first}, {"steps", steps}, {"shape", counts}});
}

Value slice_axis(Value x, int64_t axis, Extent start, Extent count, int64_t step) {
  Extents starts(x.rank());
  Ints steps(x.rank(), 1);
  Extents shape = x.extents();
  axis = axis_index(axis, x.rank());
  starts[axis] = start;
  steps[axis] = step;
  shape[axis] = count;
  return slice(x, starts, steps, shape);
}

Values split_axis(Value x, int64_t axis, const Sizes& sizes) {
  Extent total = 0;
  for (const Extent size : sizes) total = checked_add(total, size);
  const auto is_negative = [](Extent size) { return holds(size < 0); };
  if (!holds(equal(total, x.extent(axis))) || std::ranges::any_of(sizes, is_negative))
    fail("parts of the sizes ", hints_of(sizes), " do not make up an axis of ",
         x.extent(axis).hint());
  Values parts;
  Extent start = 0;
  for (const Extent size : sizes) {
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

Value pad(Value x, Value fill, const Sizes& low, const Sizes& high) {
  const Extents zeros(x.rank());
  Extents before = zeros;
  Extents after = zeros;
  Extents starts = zeros;
  Extents shape = x.extents();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    before[axis] = holds(low[axis] >= 0) ? low[axis] : 0;
    after[axis] = holds(high[axis] >= 0) ? high[axis] : 0;
    starts[axis] = checked_add(before[axis], checked_mul(low[axis], -1));
    shape[axis] = checked_add(shape[axis], checked_add(low[axis], high[axis]));
    if (holds(shape[axis] < 0)) fail("the padding crops more of axis ", axis, " than there is");
  }
  if (before != zeros || after != zeros)
    x = x.graph().add("Pad", {x, fill}, {{"low", before}, {"high", after}});
  return slice(x, starts, Ints(x.rank(), 1), shape);
}

Value with_length(Value x, Extent length) {
  Extents high(x.rank(), 0);
  high.back() = max(length - x.extent(-1), 0);
  return slice_axis(pad(x, scalar_like(x, 0), Extents(x.rank(), 0), high), -1, 0, length);
}

Value gather(Value x, Value indices, int64_t axis, int64_t batch_dims) {
  return x.graph().add("Gather", {x, indices}, {{"axis", axis}, {"batch_dims", batch_dims}});
}

Value gather_elements(Value x, Value indices, int64_t axis) {
  expect_rank(indices, x.rank(), x.rank());
  Extents reached = indices.extents();
  reached[axis] = x.extent(axis);
  // Extents that are equal now nearly always are, and then x needs no slice.
  if (hints_of(reached) == hints_of(x.extents())) holds_equal(reached, x.extents());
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
