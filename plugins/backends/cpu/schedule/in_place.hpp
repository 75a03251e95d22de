// A few rows by a matrix that lies row by row in an input. Packing it would cost more than the
// product, so tiles read its whole panels where they lie, a few of its rows at a time.
#pragma once

#include "schedule/kernel.hpp"

namespace fusewright::cpu {

bool suits_in_place(Value left, Value right);

// Nothing for any other product. The columns after the last whole panel get a MatMul of their own.
std::optional<Value> product_in_place(Value left, Value right, const Hardware& hardware);

}  // namespace fusewright::cpu
