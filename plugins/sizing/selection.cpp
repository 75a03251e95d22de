// Choosing elements or rows by their values.
#include <algorithm>
#include <bit>
#include <cmath>
#include <compare>
#include <numeric>

#include "sizing.hpp"

namespace fusewright::sizing {
namespace {

// Visits the position of each element of `parts` words in which a bit of `mask` is set.
template <class Word, class Visit>
void visit_set(const Tensor& x, int64_t parts, uint64_t mask, const Visit& visit) {
  const Word* words = x.data<Word>();
  const int64_t count = x.elements();
  for (int64_t i = 0; i < count; ++i) {
    if (((words[i * parts] | words[i * parts + parts - 1]) & mask) != 0) visit(i);
  }
}

// A float is zero if no bit but its sign is set.
template <class Visit>
void visit_non_zero(const Tensor& x, const Visit& visit) {
  const int64_t parts = is_complex(x.dtype()) ? 2 : 1;
  const int64_t bytes = bytes_of(x.dtype()) / parts;
  const bool has_sign_bit = is_float(x.dtype()) || is_complex(x.dtype());
  const uint64_t mask = ~uint64_t{0} >> (64 - 8 * bytes + (has_sign_bit ? 1 : 0));
  switch (bytes) {
    case 1: return visit_set<uint8_t>(x, parts, mask, visit);
    case 2: return visit_set<uint16_t>(x, parts, mask, visit);
    case 4: return visit_set<uint32_t>(x, parts, mask, visit);
    default: return visit_set<uint64_t>(x, parts, mask, visit);
  }
}

// A number that orders as the element does. The zeros are equal, and so are all NaNs, at the end.
uint64_t order_key(const Tensor& x, DType dtype, int64_t index) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if (dtype == DType::UInt64) return x.data<uint64_t>()[index];
  if (!is_float(dtype)) return static_cast<uint64_t>(x.get_int(index)) ^ kSign;
  const double value = x.get_float(index);
  if (std::isnan(value)) return UINT64_MAX;
  const auto bits = std::bit_cast<uint64_t>(value == 0 ? 0.0 : value);
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

// The keys of each row lie together.
Tensor row_keys(const Rows& rows) {
  Tensor keys(Type{DType::UInt64, {rows.count, rows.outer, rows.inner}});
  auto* key = keys.data<uint64_t>();
  for (int64_t row = 0; rows.type.elements() > 0 && row < rows.count; ++row) {
    for (int64_t block = 0; block < rows.outer; ++block) {
      const int64_t start = (block * rows.count + row) * rows.inner;
      for (int64_t i = 0; i < rows.inner; ++i)
        *key++ = order_key(rows.tensor, rows.type.dtype, start + i);
    }
  }
  return keys;
}

int64_t* add_list(SizedResults results, int64_t length) {
  return results.add({DType::Int64, {length}}).data<int64_t>();
}

}  // namespace

void non_zero(const Tensors& operands, AttrsView attrs, SizedResults results) {
  expect_operands(operands, 1, 1);
  expect_attributes(attrs, {});
  const Shape shape = operands[0].shape();
  const int64_t rank = std::ssize(shape);
  int64_t count = 0;
  visit_non_zero(operands[0], [&](int64_t) { ++count; });
  auto* column = results.add({DType::Int64, {rank, count}}).data<int64_t>();
  if (rank == 0) return;
  visit_non_zero(operands[0], [&](int64_t rest) {
    for (int64_t axis = rank - 1; axis > 0; --axis) {
      column[axis * count] = rest % shape[axis];
      rest /= shape[axis];
    }
    *column++ = rest;
  });
}

void compress(const Tensors& operands, AttrsView attrs, SizedResults results) {
  expect_operands(operands, 2, 2);
  expect_attributes(attrs, {"axis"});
  const Type condition = operands[1].type();
  if (condition.dtype != DType::Bool || condition.shape.size() != 1)
    fail("the condition must be a vector of bools, not ", condition);
  const Rows rows(operands[0], attrs);
  Ints positions;
  visit_non_zero(operands[1], [&](int64_t position) { positions.push_back(position); });
  if (!positions.empty() && positions.back() >= rows.count)
    fail("the condition holds at ", positions.back(), ", beyond an axis of ", rows.count);
  rows.pick(positions, results);
}

void unique(const Tensors& operands, AttrsView attrs, SizedResults results) {
  expect_operands(operands, 1, 1);
  expect_attributes(attrs, {"axis", "sorted"});
  if (is_complex(operands[0].dtype())) fail("complex values have no order");
  const Rows rows(operands[0], attrs);
  const Tensor keys = row_keys(rows);
  const int64_t width = rows.outer * rows.inner;
  const auto compare = [width, all = keys.data<uint64_t>()](int64_t a, int64_t b) {
    return std::lexicographical_compare_three_way(all + a * width, all + (a + 1) * width,
                                                  all + b * width, all + (b + 1) * width);
  };
  // A tensor, so that the memory limit applies: empty rows may be any number.
  const Tensor room(Type{DType::Int64, {rows.count}});
  const std::span order(room.data<int64_t>(), rows.count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return std::is_lt(compare(a, b)); });

  std::vector<std::span<const int64_t>> groups;
  for (size_t first = 0, end = 0; first < order.size(); first = end) {
    while (end < order.size() && std::is_eq(compare(order[first], order[end]))) ++end;
    groups.emplace_back(order.subspan(first, end - first));
  }
  if (attrs.get_int("sorted", 1) == 0)
    std::ranges::sort(groups, {}, [](std::span<const int64_t> group) { return group[0]; });

  Ints firsts(groups.size());
  for (size_t i = 0; i < groups.size(); ++i) firsts[i] = groups[i][0];
  rows.pick(firsts, results);
  std::ranges::copy(firsts, add_list(results, std::ssize(groups)));
  int64_t* inverse = add_list(results, rows.count);
  int64_t* counts = add_list(results, std::ssize(groups));
  for (int64_t i = 0; i < std::ssize(groups); ++i) {
    for (const int64_t row : groups[i]) inverse[row] = i;
    counts[i] = std::ssize(groups[i]);
  }
}

}  // namespace fusewright::sizing
