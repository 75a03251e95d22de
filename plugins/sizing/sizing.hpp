// Operators whose results' sizes depend on data. docs/plugins/sizing.md defines them.
#pragma once

#include <fusewright/script.hpp>

namespace fusewright::sizing {

void non_zero(const Tensors& operands, AttrsView attrs, SizedResults results);
void compress(const Tensors& operands, AttrsView attrs, SizedResults results);
void unique(const Tensors& operands, AttrsView attrs, SizedResults results);
void non_max_suppression(const Tensors& operands, AttrsView attrs, SizedResults results);
void range(const Tensors& operands, AttrsView attrs, SizedResults results);
void concat(const Tensors& operands, AttrsView attrs, SizedResults results);
void split(const Tensors& operands, AttrsView attrs, SizedResults results);

// The first `least` must be given, and there may be no more than `most`.
void expect_operands(const Tensors& operands, size_t least, size_t most);
// Fails on an attribute that is not listed, unless its name starts with two underscores.
void expect_attributes(AttrsView attrs, std::initializer_list<std::string_view> known);
// Counts a negative axis from the end, and fails if it is out of range.
size_t axis_index(int64_t axis, size_t rank);

// A tensor as `outer` blocks, each with a row of `inner` elements for each position of one axis.
struct Rows {
  Rows(const Tensor& whole, size_t axis);
  // Along the attribute `axis`; or, without one, element by element.
  Rows(const Tensor& whole, AttrsView attrs);

  int64_t row_bytes() const { return inner * bytes_of(type.dtype); }
  // Adds the result that has the rows at those positions.
  void pick(const Ints& positions, SizedResults results) const;

  Tensor tensor;
  Type type;
  size_t axis;
  int64_t outer;
  int64_t count;
  int64_t inner;
};

}  // namespace fusewright::sizing
