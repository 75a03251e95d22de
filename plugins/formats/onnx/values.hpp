// Small steps over primitives that reading and writing ONNX are made of.
#pragma once

#include <fusewright/build.hpp>

namespace fusewright::onnx {

// Arithmetic on extents from a file, which fails rather than overflows.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_mul(int64_t a, int64_t b);
int64_t checked_product(std::span<const int64_t> extents);
// For a positive divisor.
int64_t ceil_div(int64_t a, int64_t b);

// Counts a negative axis from the end, and fails if it is out of range.
int64_t axis_index(int64_t axis, int64_t rank);
// Keeps the order, and fails on a repeated axis.
Ints axis_indices(const Ints& axes, int64_t rank);
// first, first + 1, ..., end - 1.
Ints count_from(int64_t first, int64_t end);
Shape joined(std::span<const int64_t> front, std::span<const int64_t> back);
void expect_rank(Value x, int64_t least, int64_t most = INT64_MAX);
void expect_count(size_t count, int64_t wanted, const char* name);

Value int_constant(Graph graph, int64_t number, DType dtype = DType::Int64);
Value int_list(Graph graph, const Ints& numbers);
Value float_list(Graph graph, const std::vector<double>& numbers, DType dtype);
Value iota(Graph graph, int64_t count, DType dtype = DType::Int64);

// A half type becomes float32; any other stays.
Value widened(Value x);
// As `widened`, but an integer becomes float64.
Value as_real(Value x);
Value is_nan(Value x);

// A vector, turned to broadcast along `axis` of a value of that rank.
Value along(Value vector, int64_t axis, int64_t rank);
Value insert_axis(Value x, int64_t axis);
Value drop_axis(Value x, int64_t axis);
Value move_axis(Value x, int64_t from, int64_t to);
// As `transpose`, but gives x itself if nothing moves.
Value permuted(Value x, const Ints& perm);
Value slice(Value x, const Ints& starts, const Ints& steps, const Shape& shape);
Value slice_axis(Value x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
Values split_axis(Value x, int64_t axis, const Ints& sizes);
Value concat(const Values& parts, int64_t axis);
// Joins the parts along a new axis.
Value stack(Values parts, int64_t axis);
// A negative amount crops.
Value pad(Value x, Value fill, const Ints& low, const Ints& high);
Value gather(Value x, Value indices, int64_t axis, int64_t batch_dims = 0);
// x[..., indices[..., j, ...], ...] along `axis`. On other axes `indices` may be shorter than x.
Value gather_elements(Value x, Value indices, int64_t axis);

// A vector counts as one row on the left, and as one column on the right.
Value numpy_matmul(Value a, Value b);

}  // namespace fusewright::onnx
