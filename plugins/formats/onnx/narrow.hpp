// The element types of 8 bits or fewer that a graph lacks. A value of such a type is held, exactly,
// in a wider one, its carrier, into which a stored tensor is unpacked by primitives.
#pragma once

#include <fusewright/build.hpp>

namespace fusewright::onnx {

// Attributes that the reader adds to a statement: the code of the narrow type that it concerns, and
// the shape of the tensor whose packed bytes are its first input.
constexpr const char* kNarrowMark = "__narrow";
constexpr const char* kNarrowShape = "__narrow_shape";

struct NarrowType {
  enum class Kind {
    Unsigned,
    Signed,
    Finite,      // A float whose codes are all numbers.
    OneNan,      // The code of all ones, with either sign, is NaN.
    NoMinus0,    // The code of -0 is NaN.
    Infinities,  // As IEEE 754.
    Power,       // An exponent alone.
  };

  int32_t code;
  int bits;
  Kind kind;
  int mantissa = 0;
  int bias = 0;
  double largest = 0;

  bool is_integer() const { return kind == Kind::Unsigned || kind == Kind::Signed; }
  DType carrier() const;
};

// Null for any other type.
const NarrowType* find_narrow(int64_t code);

// Unpacks the last axis of `bytes`, and cuts it to `count` elements.
Value narrow_values(const NarrowType& type, Value bytes, Extent count);
// As Cast converts: integers wrap, and floats round to the nearest.
Value cast_to_narrow(const NarrowType& type, Value x, bool saturate, int64_t opset);
// Brings whole numbers into the range of an integer type.
Value clamped_to_narrow(const NarrowType& type, Value steps);

}  // namespace fusewright::onnx
