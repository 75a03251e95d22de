// Finds the narrow constants behind a product's right operand: (codes - zeros) * scales, or floats
// of 16 bits. It follows the indices, so any views may lie on the way.
#pragma once

#include <fusewright/graph.hpp>

#include "lowering/ir/affine_expr.hpp"
#include "schedule/narrow_format.hpp"

namespace fusewright::cpu {

// A number for each (batch, k, n), which is some bits of a constant.
struct Field {
  Tensor source{};
  int64_t bits = 0;
  // Integers of up to 8 bits are read as unsigned, and these of their bits are inverted.
  uint8_t flip = 0;
  // So many rows in turn have one number; 0 if all have.
  int64_t run = 0;
  // Where its first bit lies: the sum of one entry of each list.
  Ints batches{};
  Ints rows{};
  Ints columns{};
  // A half type that holds all of a float32 source exactly, and in which it is packed.
  std::optional<DType> halved{};

  DType dtype() const { return halved.value_or(source.dtype()); }
  bool is_code() const { return !is_float(source.dtype()) && bits <= 8; }
};

// A weight is (code - zeros - zero) * scale, rounded to `rounded`.
struct NarrowWeights {
  Field codes;
  std::optional<Field> zeros{};
  int64_t zero = 0;
  std::optional<Field> scales{};
  DType rounded = DType::Float32;
  // These are the caller's to choose. Codes that are packed as signed bytes lose `centre` first.
  NarrowFormat format{};
  int64_t centre = 128;
  // Each nine rows are a filter. What is packed is four times its transform for Winograd's tiles of
  // 2, which is whole: a matrix of int16 for each of the 16 points.
  bool is_transformed = false;
};

// Without `with_lists`, the fields do not say where their bits lie. With `may_halve`, a large
// float32 constant counts if a half type holds it.
std::optional<NarrowWeights> find_narrow_weights(Value right, bool with_lists, bool may_halve);

// Field::run for the last axis of a value that is broadcast and viewed; 1 if there are no runs.
int64_t run_along_last_axis(Value value);

// Reshape, Transpose, Broadcast or Slice.
bool is_plain_view(Node node);

}  // namespace fusewright::cpu
