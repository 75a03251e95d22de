// Codes of a few bits, packed into words.
#include <bit>

#include "codes.hpp"
#include "ops/gguf.hpp"
#include "ops/table.hpp"

namespace fusewright::onnx {
namespace {

// A group of codes is one number, whose digits they are.
struct Digits {
  explicit Digits(Call& call) {
    if (call.has("bits") == (call.has("radix") || call.has("group_size")))
      fail("give either 'bits', or both 'radix' and 'group_size'");
    const int64_t code_bits = call.get_int("bits", 1);
    if (code_bits < 1 || code_bits > 8) fail("'bits' must be from 1 to 8, not ", code_bits);
    radix = call.has("bits") ? int64_t{1} << code_bits : call.get_int("radix");
    count = call.has("bits") ? 1 : call.get_int("group_size");
    if (radix < 2 || radix > 256) fail("'radix' must be from 2 to 256, not ", radix);
    if (count < 1) fail("'group_size' must be at least 1, not ", count);
    int64_t power = 1;
    while (std::ssize(powers) < count) {
      powers.push_back(power);
      if (__builtin_mul_overflow(power, radix, &power)) fail("a group does not fit in 63 bits");
    }
    bits = std::bit_width(static_cast<uint64_t>(power - 1));
  }

  int64_t radix, count, bits;
  Ints powers;
};

int64_t bits_of_word(DType dtype) {
  if (dtype != DType::UInt8 && dtype != DType::UInt32)
    fail("words must be uint8 or uint32, not ", dtype);
  return 8 * bytes_of(dtype);
}

// The last axis is a stream of bits, lowest first, in fields of `from` bits. This reads it as
// `count` fields of `to` bits.
Value regrouped_bits(Value fields, int64_t from, int64_t to, Extent count) {
  const Graph graph = fields.graph();
  const auto number = [&](int64_t value) { return int_constant(graph, value); };
  const int64_t reads = from % to == 0 ? 1 : (to + 2 * from - 2) / from;
  const Value source = with_length(fields, fields.extent(-1) + reads);
  const Value start = iota(graph, count) * number(to);
  const Value first = start / number(from);
  const Value skipped = apply("Rem", start, number(from));
  const auto read = [&](int64_t nth) {
    return cast(gather(source, first + number(nth), -1), DType::Int64);
  };
  Value bits = apply("ShiftRight", read(0), skipped);
  for (int64_t nth = 1; nth < reads; ++nth)
    bits = apply("Or", bits, apply("ShiftLeft", read(nth), number(nth * from) - skipped));
  return apply("And", bits, number(INT64_MAX >> (63 - to)));
}

Results pack_codes(Call& call) {
  const Value x = call.input(0);
  if (x.dtype() != DType::UInt8) fail("codes must be uint8, not ", x.dtype());
  const int64_t axis = axis_index(call.get_int("axis", -1), x.rank());
  const DType word = dtype_of_code(call.get_int("output_type", code_of(DType::UInt8)));
  const int64_t word_bits = bits_of_word(word);
  const Digits digits(call);
  const Value codes = cast(move_axis(x, axis, -1), DType::Int64);
  const Extent groups = ceil_div(x.extent(axis), Extent(digits.count));
  Extents shape = codes.extents();
  shape.back() = groups;
  shape.emplace_back(digits.count);
  const Value grouped = reshape(with_length(codes, groups * digits.count), shape);
  const Value numbers = reduce("sum", grouped * int_list(call.graph(), digits.powers), {-1}, false);
  const Extent words = ceil_div(groups * digits.bits, Extent(word_bits));
  return move_axis(cast(regrouped_bits(numbers, digits.bits, word_bits, words), word), -1, axis);
}

Results unpack_codes(Call& call) {
  const Value x = call.input(0);
  const int64_t axis = axis_index(call.get_int("axis", -1), x.rank());
  const int64_t word_bits = bits_of_word(x.dtype());
  const Digits digits(call);
  const Extent count = call.known_extent(1);
  const Extent groups = ceil_div(count, Extent(digits.count));
  if (!holds(count >= 0) ||
      !holds(equal(ceil_div(groups * digits.bits, Extent(word_bits)), x.extent(axis))))
    fail(x.extent(axis).hint(), " words do not hold exactly ", count.hint(), " codes");
  const Value numbers = regrouped_bits(move_axis(x, axis, -1), word_bits, digits.bits, groups);
  const Value shifted = insert_axis(numbers, -1) / int_list(call.graph(), digits.powers);
  const Value codes = apply("Rem", shifted, int_constant(call.graph(), digits.radix));
  Extents shape = numbers.extents();
  shape.back() = groups * digits.count;
  return move_axis(slice_axis(reshape(cast(codes, DType::UInt8), shape), -1, 0, count), -1, axis);
}

Results dequantize_packed(Call& call) {
  const Value bytes = call.input(0);
  const BlockFormat& format = block_format(call.get_string("format"));
  const Ints shape = call.get_ints("shape");
  const DType dtype = dtype_of_code(call.get_int("output_dtype", code_of(DType::Float32)));
  if (!is_float(dtype)) fail("the result must have a float type, not ", dtype);
  if (shape.empty() || shape.back() % format.elements != 0)
    fail("the shape ", shape, " does not end in whole blocks of ", format.elements);
  const Extent blocks = floor_div(product_of(to_extents(shape)), format.elements);
  if (bytes.dtype() != DType::UInt8 ||
      !holds_equal(bytes.extents(), Extents{blocks * format.bytes}))
    fail("the shape ", shape, " needs uint8[", blocks * format.bytes, "], not ",
         bytes.symbolic_type());
  return cast(reshape(format.decode(reshape(bytes, Extents{blocks, format.bytes})), shape), dtype);
}

}  // namespace

Family packing_family() {
  return {"Packed codes",
          {
              {"DequantizePacked", 29, dequantize_packed,
               "Not the formats iq1, iq2 and iq3, which need large codebooks."},
              {"Pack", 29, pack_codes},
              {"Unpack", 29, unpack_codes, "Known: `count`."},
          }};
}

}  // namespace fusewright::onnx
