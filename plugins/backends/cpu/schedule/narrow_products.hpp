// Takes the products whose weights are narrow constants, so that those stay narrow in memory.
//
//     (Cast(bytes) - zero) by (codes - zeros)              has exact integer sums
//     (Cast(bytes) * block scales) by scaled codes         has integer sums in each block
//     floats by scaled codes, or by floats of 16 bits      has float sums
//
// Two bfloat16 operands have float sums of pairs, even if neither is a constant.
//
// The MatMul that takes such a product's place has a stand-in for its right operand. Its left one
// is a Sub or Mul that nothing else reads, in which the emitter finds the bytes.
#pragma once

#include "schedule/narrow_weights.hpp"
#include "schedule/packing.hpp"

namespace fusewright::cpu {

// A quick test of a float product.
bool may_be_narrow(Value right, const Hardware& hardware);

// Nothing if the product is for the float tiles or for plain loops.
std::optional<Value> narrow_product(Value left, Value right, Marks& marks, Packer& packer);

// A convolution's int32 weights, as a matrix with a column for each output, if they are narrow.
std::optional<NarrowWeights> integer_filters(Value weights, const Packer& packer);
// The int32 products of int16[16, tiles, inputs] and Winograd's transforms of those 3x3 filters.
Value product_of_transformed(Value shorts, NarrowWeights filters, int64_t outputs, Packer& packer);

}  // namespace fusewright::cpu
