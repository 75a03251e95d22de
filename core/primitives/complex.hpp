// Primitives on complex values, as recipes over their real and imaginary parts.
#pragma once

#include <fusewright/graph.hpp>

namespace fusewright::core {

Value complex_add(const Values& operands, AttrsView attrs);
Value complex_sub(const Values& operands, AttrsView attrs);
Value complex_mul(const Values& operands, AttrsView attrs);
Value complex_div(const Values& operands, AttrsView attrs);
Value complex_neg(const Values& operands, AttrsView attrs);
Value complex_abs(const Values& operands, AttrsView attrs);
Value complex_equal(const Values& operands, AttrsView attrs);
Value complex_cast(const Values& operands, AttrsView attrs);
Value complex_sum(const Values& operands, AttrsView attrs);
Value complex_matmul(const Values& operands, AttrsView attrs);

}  // namespace fusewright::core
