// Constant, Extent, Iota, Random and Clean.
#include <cmath>
#include <cstring>

#include "primitives/primitive.hpp"
#include "primitives/strided.hpp"

namespace fusewright::core {
namespace {

Types infer_constant(const Signature& node) {
  return {SymbolicType::of(node.tensor("value").type())};
}

Tensors evaluate_constant(const Evaluation& node) { return {node.attrs.get_tensor("value")}; }

Types infer_extent(const Signature& node) {
  node.extent("value");
  return {{DType::Int64, {}}};
}

Tensors evaluate_extent(const Evaluation& node) {
  const Tensor result(node.result);
  result.set_int(0, node.attrs.get_int("value"));
  return {result};
}

SymbolicType stated_type(const Signature& node, TypeSet allowed) {
  SymbolicType type{node.dtype("dtype"), node.shape()};
  require_type(type.dtype, allowed, "the result");
  return type;
}

Types infer_iota(const Signature& node) {
  const SymbolicType type = stated_type(node, kOrdered);
  node.axis(type.shape.size());
  return {type};
}

Tensors evaluate_iota(const Evaluation& node) {
  const Shape& shape = node.result.shape;
  const int64_t axis = node.attrs.get_int("axis");
  const Tensor line(Type{node.result.dtype, {shape[axis]}});
  const Elements positions(line);
  for_each_block(shape[axis], [&](int64_t start, std::span<Lane> lanes) {
    for (int64_t i = 0; i < std::ssize(lanes); ++i) lanes[i].i = start + i;
    convert_lanes(DType::Int64, node.result.dtype, lanes);
    positions.store(start, 1, lanes);
  });
  Ints strides(shape.size(), 0);
  strides[axis] = 1;
  return {gather_strided(shape, {line, 0, strides})};
}

Types infer_random(const Signature& node) {
  const SymbolicType type = stated_type(node, kAllTypes);
  if (type.dtype != DType::Float32 && type.dtype != DType::Float64)
    fail("the element type of the result must be float32 or float64, not ", type.dtype);
  if (node.operand_count() == 1 && node.operand(0) != SymbolicType{DType::Int64, {}})
    fail("the step must have the type int64[]");
  node.integer("seed");
  return {type};
}

// The finaliser of SplitMix64.
uint64_t mix_bits(uint64_t z) {
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z ^ z >> 31;
}

Tensors evaluate_random(const Evaluation& node) {
  constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;
  const uint64_t step = node.operands.empty() ? 0 : node.operands[0].get_int(0);
  const uint64_t stream = mix_bits(node.attrs.get_int("seed") + kGolden * step);
  const int kept_bits = node.result.dtype == DType::Float32 ? 24 : 53;
  const double scale = std::ldexp(1.0, -kept_bits);
  const Tensor result(node.result);
  const Elements out(result);
  for_each_block(result.elements(), [&](int64_t start, std::span<Lane> lanes) {
    for (size_t i = 0; i < lanes.size(); ++i) {
      const uint64_t bits = mix_bits(stream + kGolden * (start + i + 1));
      lanes[i].f = static_cast<double>(bits >> (64 - kept_bits)) * scale;
    }
    out.store(start, 1, lanes);
  });
  return {result};
}

Types infer_clean(const Signature& node) { return {stated_type(node, kOrdered)}; }

Tensors evaluate_clean(const Evaluation& node) {
  const Tensor result(node.result);
  std::memset(result.data(), 0, result.bytes());
  return {result};
}

}  // namespace

std::vector<Primitive> source_primitives() {
  constexpr OpClass kClass = OpClass::Source;
  return {
      {"Constant", kClass, {0, 0}, kAllTypes, infer_constant, evaluate_constant},
      {"Extent", kClass, {0, 0}, kAllTypes, infer_extent, evaluate_extent},
      {"Iota", kClass, {0, 0}, kAllTypes, infer_iota, evaluate_iota},
      {"Random", kClass, {0, 1}, kIntegers, infer_random, evaluate_random},
      {"Clean", kClass, {0, 0}, kAllTypes, infer_clean, evaluate_clean},
  };
}

}  // namespace fusewright::core
