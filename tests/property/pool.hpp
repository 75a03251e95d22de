// The values of a graph being generated, and ways to draw operands from them.
#pragma once

#include "random.hpp"

namespace property {

using TypeTest = bool (*)(fw::DType);

constexpr bool any_type(fw::DType /*dtype*/) { return true; }
constexpr bool is_ordered(fw::DType t) { return !fw::is_complex(t); }
constexpr bool is_number(fw::DType t) { return fw::is_integer(t) || fw::is_float(t); }
constexpr bool is_arithmetic(fw::DType t) { return t != fw::DType::Bool; }
constexpr bool has_bits(fw::DType t) { return fw::is_integer(t) || t == fw::DType::Bool; }
constexpr bool is_bool(fw::DType t) { return t == fw::DType::Bool; }
constexpr bool is_wide_float(fw::DType t) { return fw::is_float(t) && !fw::is_half(t); }

class Pool {
public:
  // With free extents, the graph gets a few symbols, and some of the extents drawn are those.
  Pool(fw::Graph graph, uint64_t seed, bool has_free_extents);

  fw::DType dtype(TypeTest suits);
  // A symbol is at most `most` by its hint only.
  fw::Extent extent(int64_t most = INT64_MAX);
  fw::Extents shape(int64_t least_rank = 0);
  // Some of the axes of that rank, in any order.
  fw::Ints axes(int64_t rank);

  // A value made earlier, mostly a recent one; converted and reshaped if it does not suit.
  fw::Value value(TypeTest suits, int64_t least_rank = 0);
  // An earlier value of exactly that type, or else a new input or constant.
  fw::Value value_of(const fw::SymbolicType& type);
  // A value that broadcasts with that shape.
  fw::Value partner(fw::DType dtype, const fw::Extents& shape);
  // Valid indices for an axis, which is not empty; some are negative, and some known only late.
  fw::Value indices(const fw::Extents& shape, fw::Extent extent);

  // Offers the value to later nodes, unless it is too large.
  void offer(fw::Value value);
  const fw::Values& values() const { return values_; }

  fw::Graph graph;
  Random random;

private:
  fw::Value leaf(const fw::SymbolicType& type);

  fw::Values values_;
  fw::Extents symbols_;
  fw::DType usual_dtype_ = fw::DType::Float32;
  int64_t most_elements_;
  bool has_empty_shapes_;
};

}  // namespace property
