#include "narrow.hpp"

#include <algorithm>
#include <cmath>

#include "codes.hpp"
#include "common/block_products.hpp"
#include "values.hpp"

namespace fusewright::onnx {
namespace {

using NarrowKind = NarrowType::Kind;

constexpr std::array kNarrowTypes{
    NarrowType{17, 8, NarrowKind::OneNan, 3, 7, 448},
    NarrowType{18, 8, NarrowKind::NoMinus0, 3, 8, 240},
    NarrowType{19, 8, NarrowKind::Infinities, 2, 15, 57344},
    NarrowType{20, 8, NarrowKind::NoMinus0, 2, 16, 57344},
    NarrowType{21, 4, NarrowKind::Unsigned},
    NarrowType{22, 4, NarrowKind::Signed},
    NarrowType{23, 4, NarrowKind::Finite, 1, 1, 6},
    NarrowType{24, 8, NarrowKind::Power, 0, 127},
    NarrowType{25, 2, NarrowKind::Unsigned},
    NarrowType{26, 2, NarrowKind::Signed},
};

double float_of_code(const NarrowType& type, int code) {
  if (type.kind == NarrowKind::Power) return code == 255 ? NAN : std::ldexp(1, code - type.bias);
  const int sign = 1 << (type.bits - 1), unit = 1 << type.mantissa;
  if (type.kind == NarrowKind::NoMinus0 && code == sign) return NAN;
  const int exponent = code % sign / unit, fraction = code % unit;
  double size = std::ldexp(exponent == 0 ? fraction : unit + fraction,
                           std::max(exponent, 1) - type.bias - type.mantissa);
  if (size > type.largest)
    size = type.kind == NarrowKind::Infinities && fraction == 0 ? HUGE_VAL : NAN;
  return code >= sign ? -size : size;
}

Value within_size(Value x, double limit) { return apply("Min", apply("Max", x, -limit), limit); }

// To the precision of the type, but not yet into its range.
Value rounded_to_mantissa(const NarrowType& type, Value x) {
  const bool is_double = x.dtype() == DType::Float64;
  const Graph graph = x.graph();
  const DType word = is_double ? DType::Int64 : DType::Int32;
  const Value bits = graph.add("BitCast", {x}, {{"to", word}});
  const Value exponent =
      apply("And", bits, int_constant(graph, is_double ? int64_t{0x7FF} << 52 : 0xFF << 23, word));
  const Value power = graph.add("BitCast", {exponent}, {{"to", x.dtype()}});
  const Value step =
      apply("Max", power, std::ldexp(1, 1 - type.bias)) * std::ldexp(1, -type.mantissa);
  return apply("Round", x / step) * step;
}

Value rounded_to_narrow_float(const NarrowType& type, Value x, bool saturate, int64_t opset) {
  if (type.kind == NarrowKind::Power)
    fail("a conversion to ", name_of_code(type.code), " is not supported");
  const Value nan = scalar_like(x, NAN);
  Value y = rounded_to_mantissa(type, within_size(x, 2 * type.largest));
  if (type.kind == NarrowKind::Finite)
    return select(is_nan(x), scalar_like(x, type.largest), within_size(y, type.largest));
  if (saturate) {
    y = within_size(y, type.largest);
  } else {
    const Value beyond = type.kind == NarrowKind::Infinities ? y * HUGE_VAL : nan;
    y = select(apply("Less", type.largest, apply("Abs", y)), beyond, y);
  }
  if (type.kind != NarrowKind::NoMinus0) return y;
  if (opset < 24) y = select(apply("Equal", apply("Abs", x), HUGE_VAL), nan, y);
  return y + 0.0;
}

// Fields hold two's complement.
Value integers_of_fields(const NarrowType& type, Value fields) {
  if (type.kind == NarrowKind::Unsigned) return fields;
  const int half = 1 << (type.bits - 1);
  return cast(apply("Xor", fields, half), type.carrier()) - half;
}

}  // namespace

DType NarrowType::carrier() const {
  if (kind == Kind::Unsigned) return DType::UInt8;
  return kind == Kind::Signed ? DType::Int32 : DType::BFloat16;
}

const NarrowType* find_narrow(int64_t code) {
  const auto* found = std::ranges::find(kNarrowTypes, code, &NarrowType::code);
  return found == kNarrowTypes.end() ? nullptr : found;
}

Value narrow_values(const NarrowType& type, Value bytes, Extent count) {
  const Value fields = slice_axis(unpacked_fields(bytes, type.bits), -1, 0, count);
  if (type.is_integer()) return integers_of_fields(type, fields);
  std::vector<double> table(size_t{1} << type.bits);
  for (int code = 0; code < std::ssize(table); ++code) table[code] = float_of_code(type, code);
  return gather(float_list(bytes.graph(), table, type.carrier()), fields, 0);
}

Value cast_to_narrow(const NarrowType& type, Value x, bool saturate, int64_t opset) {
  if (!type.is_integer()) {
    const Value real = x.dtype() == DType::Bool ? cast(x, DType::Float32) : as_real(x);
    return cast(rounded_to_narrow_float(type, real, saturate, opset), type.carrier());
  }
  const Value low_byte = cast(is_float(x.dtype()) ? cast(x, DType::Int32) : x, DType::UInt8);
  return integers_of_fields(type, apply("And", low_byte, (1 << type.bits) - 1));
}

Value clamped_to_narrow(const NarrowType& type, Value steps) {
  const int least = type.kind == NarrowKind::Signed ? -(1 << (type.bits - 1)) : 0;
  return cast(apply("Min", apply("Max", steps, least), least + (1 << type.bits) - 1),
              type.carrier());
}

}  // namespace fusewright::onnx
