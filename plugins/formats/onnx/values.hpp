// Small steps over primitives that reading and writing ONNX are made of.
#pragma once

#include <fusewright/build.hpp>

namespace fusewright::onnx {

// A list of extents as an argument, for which a list of numbers will do.
struct Sizes : Extents {
  Sizes(Extents extents) : Extents(std::move(extents)) {}
  Sizes(const Ints& numbers) : Extents(to_extents(numbers)) {}
  Sizes(std::initializer_list<Extent> extents) : Extents(extents) {}
};

// Arithmetic on extents from a file, which fails rather than overflows.
int64_t checked_add(int64_t a, int64_t b);
int64_t checked_mul(int64_t a, int64_t b);
int64_t checked_product(std::span<const int64_t> extents);
Extent checked_add(Extent a, Extent b);
Extent checked_mul(Extent a, Extent b);
Extent checked_product(std::span<const Extent> extents);
// For a positive divisor.
int64_t ceil_div(int64_t a, int64_t b);

// Counts a negative axis from the end, and fails if it is out of range.
int64_t axis_index(int64_t axis, int64_t rank);
// Keeps the order, and fails on a repeated axis.
Ints axis_indices(const Ints& axes, int64_t rank);
// first, first + 1, ..., end - 1.
Ints count_from(int64_t first, int64_t end);
Shape joined(std::span<const int64_t> front, std::span<const int64_t> back);
Extents joined(std::span<const Extent> front, std::span<const Extent> back);
// The extents of x's axes from `first` up to `end`, or to the last.
Extents extents_between(Value x, int64_t first, int64_t end = INT64_MAX);
// Both are exact and record nothing, since a value's symbolic extents are 2 or more.
bool is_empty(Value x);
bool has_one_element(Value x);
void expect_rank(Value x, int64_t least, int64_t most = INT64_MAX);
void expect_count(size_t count, int64_t wanted, const char* name);

Value int_constant(Graph graph, int64_t number, DType dtype = DType::Int64);
Value int_list(Graph graph, const Ints& numbers);
Value float_list(Graph graph, const std::vector<double>& numbers, DType dtype);
// An int64 vector, which is a constant if all are numbers.
Value extent_list(Graph graph, const Extents& extents);
Value iota(Graph graph, Extent count, DType dtype = DType::Int64);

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
Value slice(Value x, const Sizes& starts, const Ints& steps, const Sizes& shape);
Value slice_axis(Value x, int64_t axis, Extent start, Extent count, int64_t step = 1);
Values split_axis(Value x, int64_t axis, const Sizes& sizes);
Value concat(const Values& parts, int64_t axis);
// Joins the parts along a new axis.
Value stack(Values parts, int64_t axis);
// A negative amount crops.
Value pad(Value x, Value fill, const Sizes& low, const Sizes& high);
// Cuts the last axis to `length`, or fills it up with zeros.
Value with_length(Value x, Extent length);
Value gather(Value x, Value indices, int64_t axis, int64_t batch_dims = 0);
// x[..., indices[..., j, ...], ...] along `axis`. On other axes `indices` may be shorter than x.
Value gather_elements(Value x, Value indices, int64_t axis);

// A vector counts as one row on the left, and as one column on the right.
Value numpy_matmul(Value a, Value b);

}  // namespace fusewright::onnx
