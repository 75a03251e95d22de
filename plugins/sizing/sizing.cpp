#include "sizing.hpp"

#include <algorithm>
#include <cstring>
#include <fusewright/saved.hpp>

namespace fusewright::sizing {

void expect_operands(const Tensors& operands, size_t least, size_t most) {
  if (operands.size() > most) fail("it takes no input ", most);
  for (size_t i = 0; i < least; ++i) {
    if (i >= operands.size() || !operands[i]) fail("input ", i, " is missing");
  }
}

void expect_attributes(AttrsView attrs, std::initializer_list<std::string_view> known) {
  for (size_t i = 0; i < attrs.size(); ++i) {
    const std::string_view name = attrs.at(i).name;
    if (!name.starts_with("__") && std::ranges::count(known, name) == 0)
      fail("it takes no attribute '", name, "'");
  }
}

size_t axis_index(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail("axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + count : axis;
}

Rows::Rows(const Tensor& whole, size_t axis)
    : tensor(whole),
      type(whole.type()),
      axis(axis),
      outer(element_count(std::span(type.shape).first(axis))),
      count(type.shape[axis]),
      inner(element_count(std::span(type.shape).subspan(axis + 1))) {}

Rows::Rows(const Tensor& whole, AttrsView attrs)
    : Rows(attrs.has("axis") ? whole : whole.view({whole.dtype(), {whole.elements()}}),
           attrs.has("axis") ? axis_index(attrs.get_int("axis"), whole.shape().size()) : 0) {}

void Rows::pick(const Ints& positions, SizedResults results) const {
  Type picked = type;
  picked.shape[axis] = std::ssize(positions);
  char* to = results.add(picked).data<char>();
  if (picked.elements() == 0) return;
  const int64_t bytes = row_bytes();
  const char* from = tensor.data<char>();
  for (int64_t block = 0; block < outer; ++block) {
    for (const int64_t position : positions) {
      std::memcpy(to, from + (block * count + position) * bytes, bytes);
      to += bytes;
    }
  }
}

}  // namespace fusewright::sizing

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::declare_cacheable(registry);
  namespace sizing = fusewright::sizing;
  const auto add = [&](const char* name, const char* summary, fusewright::SizingFunction compute) {
    fusewright::add_sizing_operator(registry, fusewright::text("sizing.", name), summary, compute);
  };
  add("Compress", "The rows for which a condition holds", sizing::compress);
  add("Concat", "Tensors of any sizes, joined along an axis", sizing::concat);
  add("NonMaxSuppression", "The best boxes that overlap no better one",
      sizing::non_max_suppression);
  add("NonZero", "The coordinates of the elements that are not zero", sizing::non_zero);
  add("Range", "Evenly spaced numbers up to a limit", sizing::range);
  add("Split", "The parts of a tensor along an axis", sizing::split);
  add("Unique", "The distinct rows, with their positions and counts", sizing::unique);
}
