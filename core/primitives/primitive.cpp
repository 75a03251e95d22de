// The table of primitives, and what their type rules share.
#include "primitives/primitive.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/limits.hpp"
#include "ir/structure.hpp"

namespace fusewright::core {
namespace {

TypeSet type_set_of(DType dtype) {
  if (is_float(dtype)) return kFloats;
  if (is_integer(dtype)) return kIntegers;
  return is_complex(dtype) ? kComplex : kBool;
}

std::string describe_types(TypeSet set) {
  constexpr std::array kNames{"bool", "an integer", "a float", "complex"};
  std::string words;
  for (size_t bit = 0; bit < kNames.size(); ++bit) {
    if ((set >> bit & 1) != 0) words += text(words.empty() ? "" : " or ", kNames[bit]);
  }
  return words;
}

int64_t counted_from_start(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) fail("axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + count : axis;
}

void check_arity(Arity arity, size_t count) {
  if (count >= arity.least && count <= arity.most) return;
  if (arity.least == arity.most) fail("the number of operands must be ", arity.least);
  if (count < arity.least) fail("the number of operands must be at least ", arity.least);
  fail("the number of operands must be at most ", arity.most);
}

void reject_unknown_attrs(AttrsView given, AttrsView stored) {
  for (size_t i = 0; i < given.size(); ++i) {
    if (stored.has(given.name(i))) continue;
    std::string known;
    for (size_t j = 0; j < stored.size(); ++j) known += text(j > 0 ? ", " : "", stored.name(j));
    fail("unknown attribute '", given.name(i), "'; it takes ", known.empty() ? "none" : known);
  }
}

}  // namespace

const Primitive* find_primitive(std::string_view name) {
  // Never destroyed, since graphs in static storage may outlive it otherwise.
  static const auto* const table = [] {
    auto* all = new std::unordered_map<std::string_view, Primitive>;
    for (const auto& define : {source_primitives, elementwise_primitives, movement_primitives,
                               reduction_primitives, contraction_primitives}) {
      for (const Primitive& primitive : define()) all->emplace(primitive.name, primitive);
    }
    return all;
  }();
  const auto found = table->find(name);
  return found != table->end() ? &found->second : nullptr;
}

Types infer_types(const Primitive& primitive, std::span<const SymbolicType* const> operands,
                  AttrsView given, AttrsRef stored) {
  check_arity(primitive.arity, operands.size());
  if (!operands.empty()) {
    const TypeSet allowed = primitive.types | (primitive.on_complex != nullptr ? kComplex : 0);
    require_type(operands[0]->dtype, allowed, operands.size() > 1 ? "operand 0" : "the operand");
  }
  Types results = primitive.infer(Signature(operands, given, stored));
  reject_unknown_attrs(given, stored);
  return results;
}

void require_type(DType dtype, TypeSet allowed, const char* what) {
  if ((type_set_of(dtype) & allowed) == 0)
    fail("the element type of ", what, " must be ", describe_types(allowed), ", not ", dtype);
}

Extents broadcast_together(const Extents& a, const Extents& b) {
  Extents result = a.size() >= b.size() ? a : b;
  const Extents& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Extent& extent = result[result.size() - shorter.size() + i];
    if (extent == 1) extent = shorter[i];
    if (shorter[i] != 1 && shorter[i] != extent && !holds(equal(shorter[i], extent)))
      fail("the shapes ", hints_of(a), " and ", hints_of(b), " do not broadcast");
  }
  return result;
}

Extent dilated_extent(Extent count, int64_t step) {
  if (holds(equal(count, 0))) return 0;
  if (count.hint() > 1 && step > kMaxElements / (count.hint() - 1))
    fail("an extent of ", count.hint(), " is too large once dilated by ", step);
  return (count - 1) * step + 1;
}

Extent window_positions(Extent extent, Extent size, int64_t stride, int64_t dilation) {
  const Extent span = dilated_extent(size, dilation);
  return holds(extent < span) ? 0 : floor_div(extent - span, stride) + 1;
}

DType Signature::common_dtype(size_t first, size_t end) const {
  const DType dtype = operand(first).dtype;
  for (size_t i = first; i < std::min(end, operand_count()); ++i) {
    if (operand(i).dtype != dtype)
      fail("the operands have different element types, ", dtype, " and ", operand(i).dtype);
  }
  return dtype;
}

bool Signature::flag(const char* name) const {
  const bool value = given_.get_bool(name, false);
  stored_.set(name, value);
  return value;
}

int64_t Signature::integer(const char* name, std::optional<int64_t> fallback) const {
  const int64_t value = fallback ? given_.get_int(name, *fallback) : given_.get_int(name);
  stored_.set(name, value);
  return value;
}

int64_t Signature::axis(size_t rank, std::optional<int64_t> fallback) const {
  const int64_t value = counted_from_start(integer("axis", fallback), rank);
  stored_.set("axis", value);
  return value;
}

Ints Signature::axis_list(const char* name, size_t rank) const {
  Ints list = given_.get_ints(name);
  std::array<bool, kMaxRank> seen{};
  for (int64_t& axis : list) {
    axis = counted_from_start(axis, rank);
    if (std::exchange(seen[axis], true)) fail("'", name, "' names axis ", axis, " twice");
  }
  store(name, list);
  return list;
}

Ints Signature::axes(size_t rank) const {
  Ints list = axis_list("axes", rank);
  std::ranges::sort(list);
  store("axes", list);
  return list;
}

Extents Signature::extents_per_axis(const char* name, size_t count, int64_t least,
                                    std::optional<int64_t> fallback) const {
  Extents list =
      fallback && !given_.has(name) ? Extents(count, *fallback) : given_.get_extents(name);
  if (list.size() != count)
    fail("'", name, "' is ", hints_of(list), ", but needs an entry for each of ", count, " axes");
  for (const Extent entry : list) {
    if (holds(entry < least))
      fail("'", name, "' is ", hints_of(list), ", but no entry may be below ", least);
  }
  store(name, list);
  return list;
}

Ints Signature::per_axis(const char* name, size_t count, int64_t least,
                         std::optional<int64_t> fallback) const {
  return pin_all(extents_per_axis(name, count, least, fallback));
}

Extent Signature::extent(const char* name) const {
  const Extent value = given_.get_extent(name);
  stored_.set(name, value);
  return value;
}

Extents Signature::shape(const char* name) const {
  SymbolicType type{DType::Bool, given_.get_extents(name)};
  admit_type(type);
  store(name, type.shape);
  return std::move(type.shape);
}

DType Signature::dtype(const char* name) const {
  const DType value = given_.get_dtype(name);
  stored_.set(name, value);
  return value;
}

std::string Signature::choice(const char* name, std::initializer_list<const char*> options,
                              const char* fallback) const {
  std::string value =
      fallback != nullptr ? given_.get_string(name, fallback) : given_.get_string(name);
  if (std::ranges::find(options, value) == options.end()) {
    std::string listed;
    for (const char* option : options) listed += text(listed.empty() ? "" : ", ", option);
    fail("'", name, "' is '", value, "', but must be one of ", listed);
  }
  stored_.set(name, value);
  return value;
}

Tensor Signature::tensor(const char* name) const {
  Tensor value = given_.get_tensor(name);
  stored_.set(name, value);
  return value;
}

}  // namespace fusewright::core
