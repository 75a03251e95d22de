// Shorthand for the movement that the rewrites of step 1 are made of.
#pragma once

#include <fusewright/build.hpp>
#include <numeric>

namespace fusewright::lowering {

inline Value widened(Value x) { return is_half(x.dtype()) ? cast(x, DType::Float32) : x; }

inline Ints axes_between(int64_t first, int64_t end) {
  Ints axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

template <class List = Ints>
List joined(std::initializer_list<std::type_identity_t<List>> lists) {
  List all;
  for (const List& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

inline Value channels_last(Value x) {
  return transpose(x, joined({{0}, axes_between(2, x.rank()), {1}}));
}

inline Value zeros(Graph graph, const SymbolicType& type) {
  return broadcast(graph.constant(Tensor::scalar(type.dtype, 0)), type.shape);
}

}  // namespace fusewright::lowering
