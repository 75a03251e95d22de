// Making, joining and splitting tensors whose sizes only a run gives.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "sizing.hpp"

namespace fusewright::sizing {
namespace {

constexpr int64_t kMostParts = int64_t{1} << 24;

void integer_range(const Tensors& operands, SizedResults results) {
  const int64_t start = operands[0].get_int(0);
  const int64_t limit = operands[1].get_int(0);
  const int64_t step = operands[2].get_int(0);
  const auto distance = [](int64_t from, int64_t to) {
    return to > from ? static_cast<uint64_t>(to) - static_cast<uint64_t>(from) : 0;
  };
  const uint64_t span = step > 0 ? distance(start, limit) : distance(limit, start);
  const uint64_t stride = step > 0 ? distance(0, step) : distance(step, 0);
  const uint64_t length = span == 0 ? 0 : (span - 1) / stride + 1;
  if (length > INT64_MAX) fail("the length ", length, " is too large");
  const Tensor result = results.add({operands[0].dtype(), {static_cast<int64_t>(length)}});
  int64_t* wide = result.dtype() == DType::Int64 ? result.data<int64_t>() : nullptr;
  for (uint64_t i = 0; i < length; ++i) {
    const auto value = static_cast<int64_t>(start + i * step);
    if (wide != nullptr) wide[i] = value;
    if (wide == nullptr) result.set_int(static_cast<int64_t>(i), value);
  }
}

template <class Real>
void real_range(const Tensors& operands, SizedResults results) {
  const double start = operands[0].get_float(0);
  const double step = operands[2].get_float(0);
  const double length = std::ceil((operands[1].get_float(0) - start) / step);
  if (std::isnan(length) || length > 0x1p62) fail("the length ", length, " is too large");
  const auto count = static_cast<int64_t>(std::max(length, 0.0));
  const Tensor result = results.add({operands[0].dtype(), {count}});
  for (int64_t i = 0; i < count; ++i) {
    const Real offset = static_cast<Real>(i) * static_cast<Real>(step);
    result.set_float(i, offset + static_cast<Real>(start));
  }
}

// Copies between a whole and its piece that starts at the row `first`, in either direction.
template <class Copy>
void visit_blocks(const Rows& whole, int64_t first, int64_t count, char* piece, const Copy& copy) {
  const int64_t bytes = count * whole.row_bytes();
  char* start = whole.tensor.data<char>();
  for (int64_t block = 0; bytes > 0 && block < whole.outer; ++block)
    copy(start + (block * whole.count + first) * whole.row_bytes(), piece + block * bytes, bytes);
}

Ints part_sizes(const Tensor& given, int64_t extent) {
  if (given && (!is_integer(given.dtype()) || given.shape().size() > 1))
    fail("the sizes must be an integer or a vector of them, not ", given.type());
  Ints sizes;
  if (given && !given.shape().empty()) {
    int64_t left = extent;
    for (int64_t i = 0; i < given.elements(); ++i) {
      sizes.push_back(given.get_int(i));
      left = left < 0 || sizes.back() < 0 ? -1 : left - sizes.back();
    }
    if (left != 0) fail("parts of the sizes ", sizes, " do not make up an axis of ", extent);
    return sizes;
  }
  const int64_t size = given ? given.get_int(0) : 1;
  if (size < 1) fail("parts cannot have the size ", size);
  if (extent / size > kMostParts)
    fail("a sequence of ", extent / size, " tensors exceeds the limit of ", kMostParts);
  sizes.assign(extent / size, size);
  if (extent % size != 0) sizes.push_back(extent % size);
  return sizes;
}

}  // namespace

void range(const Tensors& operands, AttrsView attrs, SizedResults results) {
  expect_operands(operands, 3, 3);
  expect_attributes(attrs, {"stash_type"});
  const DType dtype = operands[0].dtype();
  for (const Tensor& operand : operands) {
    if (operand.elements() != 1 || operand.dtype() != dtype ||
        !(is_integer(dtype) || is_float(dtype)))
      fail("it needs three numbers of one type, but is given ", operand.type());
  }
  if (operands[2].get_float(0) == 0) fail("the step is 0");
  if (is_integer(dtype)) return integer_range(operands, results);
  if (dtype == DType::Float64) return real_range<double>(operands, results);
  real_range<float>(operands, results);
}

void concat(const Tensors& operands, AttrsView attrs, SizedResults results) {
  if (operands.empty()) fail("there is nothing to join");
  expect_operands(operands, operands.size(), operands.size());
  expect_attributes(attrs, {"axis", "new_axis"});
  const bool stacks = attrs.get_int("new_axis", 0) != 0;
  // PyTorch lets an empty vector stand beside tensors of any rank.
  Tensors parts = operands;
  if (!stacks && std::ranges::any_of(parts, [](const Tensor& x) { return x.shape().size() > 1; }))
    std::erase_if(parts, [](const Tensor& x) { return x.shape() == Shape{0}; });

  Type joined = parts[0].type();
  const size_t axis = axis_index(attrs.get_int("axis"), joined.shape.size() + (stacks ? 1 : 0));
  Ints counts;
  int64_t total = 0;
  for (const Tensor& part : parts) {
    Type type = part.type();
    const bool may_differ = !stacks && axis < type.shape.size();
    counts.push_back(may_differ ? std::exchange(type.shape[axis], joined.shape[axis]) : 1);
    if (type != joined) fail("it cannot join ", joined, " and ", part.type(), " on axis ", axis);
    if (__builtin_add_overflow(total, counts.back(), &total)) fail("the result is too large");
  }
  if (stacks) joined.shape.insert(joined.shape.begin() + axis, 0);
  joined.shape[axis] = total;
  const Rows whole(results.add(joined), axis);
  int64_t first = 0;
  for (size_t i = 0; i < parts.size(); first += counts[i++]) {
    visit_blocks(whole, first, counts[i], parts[i].data<char>(),
                 [](char* in_whole, char* in_piece, size_t bytes) {
                   std::memcpy(in_whole, in_piece, bytes);
                 });
  }
}

void split(const Tensors& operands, AttrsView attrs, SizedResults results) {
  expect_operands(operands, 1, 2);
  expect_attributes(attrs, {"axis", "keepdims"});
  const Rows whole(operands[0], axis_index(attrs.get_int("axis", 0), operands[0].shape().size()));
  const Tensor sizes = operands.size() > 1 ? operands[1] : Tensor();
  const bool drops_axis = !sizes && attrs.get_int("keepdims", 1) == 0;
  int64_t first = 0;
  for (const int64_t count : part_sizes(sizes, whole.count)) {
    Type type = whole.type;
    type.shape[whole.axis] = count;
    if (drops_axis) type.shape.erase(type.shape.begin() + whole.axis);
    visit_blocks(whole, first, count, results.add(type).data<char>(),
                 [](char* in_whole, char* in_piece, size_t bytes) {
                   std::memcpy(in_piece, in_whole, bytes);
                 });
    first += count;
  }
}

}  // namespace fusewright::sizing
