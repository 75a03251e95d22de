// Each step takes or gives a row for each block, and offsets count bytes from the block's start.
#include "ops/gguf.hpp"

#include <cmath>

#include "values.hpp"

namespace fusewright::onnx {
namespace gguf {
namespace {

Value bytes_at(Value blocks, int64_t offset, int64_t count) {
  return cast(slice_axis(blocks, 1, offset, count), DType::Int32);
}

Value signed_bytes_at(Value blocks, int64_t offset, int64_t count) {
  return cast(slice_axis(blocks, 1, offset, count), DType::Int8);
}

Value as_float(Value x) { return cast(x, DType::Float32); }
Value raised(Value x, int bits) { return apply("ShiftLeft", x, bits); }
Value lowered(Value x, int bits) { return apply("ShiftRight", x, bits); }
Value low_bits(Value x, int bits) { return apply("And", x, (1 << bits) - 1); }

Value float_at(Value blocks, int64_t offset, DType dtype = DType::Float16) {
  Value bits = bytes_at(blocks, offset, 1);
  for (int i = 1; i < bytes_of(dtype); ++i)
    bits = bits + raised(bytes_at(blocks, offset + i, 1), 8 * i);
  if (dtype == DType::Float16) bits = cast(bits, DType::UInt16);
  return as_float(blocks.graph().add("BitCast", {bits}, {{"to", dtype}}));
}

Value rows_of(Value x) {
  const Extents shape = x.extents();
  return reshape(x, Extents{shape[0], product_of(std::span(shape).subspan(1))});
}

// Fields of `bits` bits. Each run of `run` bytes gives its lowest fields, then its next, and so on.
Value fields_at(Value blocks, int64_t offset, int64_t count, int bits, int64_t run) {
  const Value runs =
      reshape(bytes_at(blocks, offset, count), Extents{blocks.extent(0), count / run, 1, run});
  const Value shifts = insert_axis(iota(blocks.graph(), 8 / bits, DType::Int32) * bits, 1);
  return rows_of(low_bits(apply("ShiftRight", runs, shifts), bits));
}

// Each scale and each offset serves an equal share of the codes.
Value scaled(Value codes, Value scales, Value offsets = {}) {
  const Extents shape{codes.extent(0), scales.extent(1),
                      floor_div(codes.extent(1), scales.extent(1))};
  const Value product = reshape(as_float(codes), shape) * insert_axis(scales, 2);
  return rows_of(offsets ? product + insert_axis(offsets, 2) : product);
}

Value looked_up(const std::vector<double>& table, Value codes) {
  return gather(float_list(codes.graph(), table, DType::Float32), codes, 0);
}

Value nibbles(Value blocks, int64_t offset) { return fields_at(blocks, offset, 16, 4, 16); }

Value five_bits(Value blocks, int64_t offset) {
  return nibbles(blocks, offset + 4) + raised(fields_at(blocks, offset, 4, 1, 1), 4);
}

Value q4_0(Value b) { return scaled(nibbles(b, 2) - 8, float_at(b, 0)); }
Value q4_1(Value b) { return scaled(nibbles(b, 4), float_at(b, 0), float_at(b, 2)); }
Value q5_0(Value b) { return scaled(five_bits(b, 2) - 16, float_at(b, 0)); }
Value q5_1(Value b) { return scaled(five_bits(b, 4), float_at(b, 0), float_at(b, 2)); }
Value q8_0(Value b) { return scaled(signed_bytes_at(b, 2, 32), float_at(b, 0)); }
Value q8_1(Value b) { return scaled(signed_bytes_at(b, 4, 32), float_at(b, 0)); }
Value q8_k(Value b) { return scaled(signed_bytes_at(b, 4, 256), float_at(b, 0, DType::Float32)); }
Value q1_0(Value b) { return scaled(fields_at(b, 2, 16, 1, 1) * 2 - 1, float_at(b, 0)); }
Value q2_0(Value b) { return scaled(fields_at(b, 2, 16, 2, 1) - 1, float_at(b, 0)); }
Value tq2_0(Value b) { return scaled(fields_at(b, 0, 64, 2, 32) - 1, float_at(b, 64)); }

// A byte is a fraction, whose first digits in base 3 are the codes.
Value tq1_0(Value b) {
  const auto digits = [&](int64_t offset, int64_t count, const Ints& powers) {
    const Value factors = insert_axis(cast(int_list(b.graph(), powers), DType::Int32), 1);
    const Value fractions = low_bits(insert_axis(bytes_at(b, offset, count), 1) * factors, 8);
    return rows_of(lowered(fractions * 3, 8));
  };
  const Ints five{1, 3, 9, 27, 81};
  const Values parts{digits(0, 32, five), digits(32, 16, five), digits(48, 4, {1, 3, 9, 27})};
  return scaled(concat(parts, 1) - 1, float_at(b, 52));
}

Value q2_k(Value b) {
  const Value pairs = bytes_at(b, 0, 16);
  return scaled(fields_at(b, 16, 64, 2, 32), float_at(b, 80) * as_float(low_bits(pairs, 4)),
                -(float_at(b, 82) * as_float(lowered(pairs, 4))));
}

Value q3_k(Value b) {
  const Value codes = fields_at(b, 32, 64, 2, 32) + raised(fields_at(b, 0, 32, 1, 32), 2) - 4;
  const Value steps = fields_at(b, 96, 8, 4, 8) + raised(fields_at(b, 104, 4, 2, 4), 4) - 32;
  return scaled(codes, float_at(b, 108) * as_float(steps));
}

// Eight scales and eight offsets have 6 bits each, in 12 bytes.
Value with_six_bit_scales(Value b, Value codes) {
  const auto eight = [&](int64_t offset, Value last_low_bits) {
    const Value first = bytes_at(b, offset, 4);
    return as_float(concat({low_bits(first, 6), last_low_bits + raised(lowered(first, 6), 4)}, 1));
  };
  const Value shared = bytes_at(b, 12, 4);
  return scaled(codes, float_at(b, 0) * eight(4, low_bits(shared, 4)),
                -(float_at(b, 2) * eight(8, lowered(shared, 4))));
}

Value q4_k(Value b) { return with_six_bit_scales(b, fields_at(b, 16, 128, 4, 32)); }

Value q5_k(Value b) {
  return with_six_bit_scales(b,
                             fields_at(b, 48, 128, 4, 32) + raised(fields_at(b, 16, 32, 1, 32), 4));
}

Value q6_k(Value b) {
  const Value codes = fields_at(b, 0, 128, 4, 64) + raised(fields_at(b, 128, 64, 2, 32), 4) - 32;
  return scaled(codes, float_at(b, 208) * as_float(signed_bytes_at(b, 192, 16)));
}

Value uneven_levels(Value codes) {
  return looked_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113},
                   codes);
}

Value iq4_nl(Value b) { return scaled(uneven_levels(nibbles(b, 2)), float_at(b, 0)); }

Value iq4_xs(Value b) {
  const Value steps = fields_at(b, 4, 4, 4, 1) + raised(fields_at(b, 2, 2, 2, 1), 4) - 32;
  return scaled(uneven_levels(fields_at(b, 8, 128, 4, 16)), float_at(b, 0) * as_float(steps));
}

// Floats of 4 bits, doubled. Each format halves its scale in return.
Value doubled_floats(Value codes) {
  return looked_up({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}, codes);
}

Value mxfp4(Value b) {
  std::vector<double> scales(256);
  for (int code = 0; code < 256; ++code) scales[code] = std::ldexp(1, code - 128);
  return scaled(doubled_floats(nibbles(b, 1)), looked_up(scales, bytes_at(b, 0, 1)));
}

// A scale has 4 bits of exponent and 3 of fraction, and its NaN counts as 0.
Value nvfp4(Value b) {
  std::vector<double> scales(256);
  for (int code = 0; code < 256; ++code) {
    const int exponent = code / 8 % 16;
    const int digits = code % 8 + (exponent > 0 ? 8 : 0);
    scales[code] = code == 127 ? 0 : std::ldexp(digits, std::max(exponent, 1) - 11);
  }
  return scaled(doubled_floats(fields_at(b, 4, 32, 4, 8)), looked_up(scales, bytes_at(b, 0, 4)));
}

constexpr auto kFormats = std::to_array<BlockFormat>({
    {"iq4_nl", 32, 18, iq4_nl}, {"iq4_xs", 256, 136, iq4_xs}, {"mxfp4", 32, 17, mxfp4},
    {"nvfp4", 64, 36, nvfp4},   {"q1_0", 128, 18, q1_0},      {"q2_0", 64, 18, q2_0},
    {"q2_k", 256, 84, q2_k},    {"q3_k", 256, 110, q3_k},     {"q4_0", 32, 18, q4_0},
    {"q4_1", 32, 20, q4_1},     {"q4_k", 256, 144, q4_k},     {"q5_0", 32, 22, q5_0},
    {"q5_1", 32, 24, q5_1},     {"q5_k", 256, 176, q5_k},     {"q6_k", 256, 210, q6_k},
    {"q8_0", 32, 34, q8_0},     {"q8_1", 32, 36, q8_1},       {"q8_k", 256, 292, q8_k},
    {"tq1_0", 256, 54, tq1_0},  {"tq2_0", 256, 66, tq2_0},
});

}  // namespace
}  // namespace gguf

const BlockFormat& block_format(const std::string& name) {
  std::string choices;
  for (const BlockFormat& format : gguf::kFormats) {
    if (name == text("gguf:", format.name)) return format;
    choices += text(choices.empty() ? "" : ", ", "gguf:", format.name);
  }
  fail("the format '", name, "' is not supported; the choices are ", choices);
}

}  // namespace fusewright::onnx
