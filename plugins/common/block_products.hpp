// Products with weights of a few bits, in the form that a backend can read without widening them.
// docs/quantised.md describes it.
#pragma once

#include <fusewright/build.hpp>

namespace fusewright {

// Each byte of the last axis becomes its fields of `bits` bits, the lowest first.
inline Value unpacked_fields(Value bytes, int64_t bits) {
  if (bits == 8) return bytes;
  const int64_t fields = 8 / bits;
  const Tensor shifts(Type{DType::UInt8, {fields}});
  for (int64_t i = 0; i < fields; ++i) shifts.set_int(i, i * bits);
  Extents shape = bytes.extents();
  shape.emplace_back(1);
  const Value shifted = apply("ShiftRight", reshape(bytes, shape), bytes.graph().constant(shifts));
  shape.pop_back();
  shape.back() *= fields;
  return reshape(apply("And", shifted, (1 << bits) - 1), shape);
}

// What is left of x when each `block` elements of its last axis share a scale, and become int8.
inline Value rounded_by_block(Value x, int64_t block) {
  constexpr double kLargestCode = 127;
  Extents shape = x.extents();
  shape.back() = floor_div(shape.back(), block);
  shape.emplace_back(block);
  const Value blocks = reshape(x, shape);
  const Value peak = reduce("max", apply("Abs", blocks), {-1}, true);
  const Value inverse = kLargestCode / peak;
  const Value is_flat = apply("Equal", peak, 0.0);
  const Value steps = apply("Round", blocks * select(is_flat, scalar_like(x, 0), inverse));
  const Value rounded = cast(cast(steps, DType::Int8), x.dtype());
  return reshape(rounded * (peak / kLargestCode), x.extents());
}

// x, of [..., M, K], times the transpose of `weights`, which are [N, blocks, size]. The last block
// may reach past K. With `rounds_rows`, x is rounded to int8 in blocks of the same size.
inline Value block_product(Value x, Value weights, bool rounds_rows) {
  const Graph graph = x.graph();
  const Extent columns = weights.extent(0), size = weights.extent(2);
  const Extent depth = x.extent(-1), padded = weights.extent(1) * size;
  Value matrix = reshape(weights, Extents{columns, padded});
  if (depth != padded && rounds_rows) {
    Extents high(x.rank());
    high.back() = padded - depth;
    x = graph.add("Pad", {x, scalar_like(x, 0)}, {{"low", Extents(x.rank())}, {"high", high}});
  } else if (depth != padded) {
    matrix =
        graph.add("Slice", {matrix}, {{"starts", Ints{0, 0}}, {"shape", Extents{columns, depth}}});
  }
  if (rounds_rows) x = rounded_by_block(x, size.pin());
  return apply("MatMul", x, transpose(matrix, {1, 0}));
}

}  // namespace fusewright
