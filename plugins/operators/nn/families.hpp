// What the families of neural-network recipes share.
#pragma once

#include <fusewright/plugin.hpp>

namespace fusewright::operators::nn {

void register_activations(const Registry& registry);
void register_normalizations(const Registry& registry);
void register_attention(const Registry& registry);

inline void expect_operands(const Values& operands, size_t least, size_t most) {
  if (operands.size() < least || operands.size() > most)
    fail("takes ", least, most > least ? text(" to ", most) : "", " operands, not ",
         operands.size());
}

// A float operand in the type that a recipe computes in: a half type becomes float32.
inline Value working(Value x) {
  if (!is_float(x.dtype())) fail("needs a floating-point type, not ", x.dtype());
  return is_half(x.dtype()) ? cast(x, DType::Float32) : x;
}

inline void expect_shape(Value x, const Shape& shape, const char* role) {
  if (x.shape() != shape) fail(role, " has the shape ", x.shape(), " where ", shape, " is needed");
}

}  // namespace fusewright::operators::nn
