// Reading the values in .fwir text. An element travels as its bits, so that a NaN stays as it is.
#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "ir/limits.hpp"
#include "ir/literals.hpp"
#include "primitives/lanes.hpp"

namespace fusewright::core {
namespace {

// The whole token, or std::errc::invalid_argument.
template <class Number, class... Base>
std::errc parse_number(std::string_view token, Number& number, Base... base) {
  if (token.starts_with('+') && !token.starts_with("+-")) token.remove_prefix(1);
  const std::from_chars_result result =
      std::from_chars(token.begin(), token.end(), number, base...);
  return result.ptr == token.end() ? result.ec : std::errc::invalid_argument;
}

uint64_t integer_bits(std::string_view token, DType dtype) {
  const bool negative = token.starts_with('-') && !token.starts_with("-+");
  uint64_t magnitude = 0;
  const std::errc status = parse_number(token.substr(negative ? 1 : 0), magnitude);
  if (status == std::errc::invalid_argument) fail("'", token, "' is not an integer");
  const IntegerRange range = integer_range(dtype);
  if (status != std::errc() || magnitude > (negative ? -range.lowest.u : range.highest.u))
    fail(token, " is out of the range of ", dtype);
  return negative ? -magnitude : magnitude;
}

uint64_t read_nan_bits(Scanner& in, DType dtype) {
  if (!in.accept('(')) return plain_nan_bits(dtype);
  const std::string_view token = in.read_number();
  uint64_t bits = 0;
  if (!token.starts_with("0x") || parse_number(token.substr(2), bits, 16) != std::errc() ||
      std::cmp_greater(std::bit_width(bits), 8 * bytes_of(dtype)) ||
      !std::isnan(float_from_bits(dtype, bits)))
    fail("'", token, "' is not the bits of a ", dtype, " NaN");
  in.expect(')');
  return bits;
}

uint64_t read_float_bits(Scanner& in, DType dtype) {
  const std::string_view token = in.read_number();
  if (token == "nan") return read_nan_bits(in, dtype);
  // Going by way of a double would round twice.
  float single = 0;
  if (dtype == DType::Float32 && parse_number(token, single) == std::errc() && !std::isnan(single))
    return std::bit_cast<uint32_t>(single);
  double number = 0;
  const std::errc status = parse_number(token, number);
  if (status == std::errc::invalid_argument || std::isnan(number))
    fail("'", token, "' is not a number");
  const uint64_t bits = bits_from_float(dtype, number);
  if (status != std::errc() || std::isinf(float_from_bits(dtype, bits)) != std::isinf(number))
    fail(token, " is out of the range of ", dtype);
  return bits;
}

uint64_t read_element_bits(Scanner& in, DType dtype) {
  if (is_float(dtype)) return read_float_bits(in, dtype);
  if (dtype != DType::Bool) return integer_bits(in.read_number(), dtype);
  if (in.accept_word("true")) return 1;
  return in.accept_word("false") ? 0 : integer_bits(in.read_number(), dtype);
}

void read_element(Scanner& in, DType dtype, std::string& bytes) {
  const DType part = part_type(dtype);
  const auto read_part = [&] {
    const uint64_t bits = read_element_bits(in, part);
    bytes.append(reinterpret_cast<const char*>(&bits), bytes_of(part));
  };
  if (!is_complex(dtype)) return read_part();
  const size_t before = bytes.size();
  in.read_list('[', ']', read_part);
  if (bytes.size() != before + bytes_of(dtype)) fail("a complex element is [real, imaginary]");
}

Tensor read_listed_tensor(Scanner& in, const Type& type) {
  const size_t start = in.position();
  std::string bytes;
  in.read_list('(', ')', [&] {
    if (in.peek() == '.' && in.read_number() == "...")
      fail("this text is abridged: the elements of a large constant were left out");
    read_element(in, type.dtype, bytes);
  });
  in.blame(start);
  const int64_t count = std::ssize(bytes) / bytes_of(type.dtype);
  const bool fills = count == 1 && type.elements() > 1;
  if (fills && type.elements() > kMaxFilledElements) {
    fail("filling ", type, " exceeds the limit of ", kMaxFilledElements,
         " elements; Broadcast a scalar instead");
  }
  if (!fills && count != type.elements())
    fail("a tensor of type ", type, " has ", type.elements(), " elements, not ", count);
  Tensor tensor(type);
  char* data = tensor.data<char>();
  for (int64_t done = 0, size = type.bytes(); done < size; done += std::ssize(bytes))
    std::ranges::copy(bytes, data + done);
  return tensor;
}

Tensor read_base64_tensor(Scanner& in, const Type& type) {
  static constexpr auto kDigitValues = [] {
    std::array<int8_t, 256> values{};
    values.fill(-1);
    for (int8_t i = 0; i < 64; ++i) values[kBase64Digits[i]] = i;
    return values;
  }();
  if (in.peek() != '"') in.fail_expecting("base64 digits in quotes");
  std::string digits = in.read_name("");
  while (digits.ends_with('=')) digits.pop_back();
  const int64_t size = std::ssize(digits) * 3 / 4;
  if (size != type.bytes())
    fail("a tensor of type ", type, " has ", type.bytes(), " bytes, not ", size);
  Tensor tensor(type);
  auto* next = tensor.data<uint8_t>();
  uint32_t pending = 0;
  int pending_bits = 0;
  for (const unsigned char digit : digits) {
    if (kDigitValues[digit] < 0) fail("this string is not base64");
    pending = pending << 6 | kDigitValues[digit];
    pending_bits += 6;
    if (pending_bits < 8) continue;
    pending_bits -= 8;
    *next++ = static_cast<uint8_t>(pending >> pending_bits);
  }
  const auto is_not_bool = [](uint8_t byte) { return byte > 1; };
  if (type.dtype == DType::Bool && std::any_of(next - size, next, is_not_bool))
    fail("the bytes of a bool tensor must be 0 or 1");
  return tensor;
}

bool at_number(Scanner& in) {
  const size_t start = in.position();
  const std::string_view word = in.read_word();
  in.rewind(start);
  return word == "inf" || word == "nan" || !in.at_name();
}

// The items of a list, or one value. Integers are kept as floats too, in case a float follows.
struct Items {
  Ints integers;
  std::vector<double> floats;
  std::vector<std::string> strings;

  bool has_float() const { return floats.size() > integers.size(); }

  void read(Scanner& in) {
    const size_t start = in.position();
    if (!at_number(in)) {
      strings.push_back(in.read_name("a value"));
    } else {
      const std::string_view token = in.read_number();
      if (token.find_first_not_of("+-0123456789") == std::string_view::npos)
        integers.push_back(static_cast<int64_t>(integer_bits(token, DType::Int64)));
      in.rewind(start);
      floats.push_back(std::bit_cast<double>(read_float_bits(in, DType::Float64)));
    }
    if (!strings.empty() && !floats.empty()) fail("a list cannot mix numbers and strings");
  }
};

// `kind` is "floats", "strings", or empty to go by the items.
void read_list_entry(Scanner& in, std::string_view kind, const char* name, AttrsRef into) {
  Items items;
  in.read_list('[', ']', [&] { items.read(in); });
  const bool is_strings = kind == "strings" || (kind.empty() && !items.strings.empty());
  if (is_strings ? !items.floats.empty() : !items.strings.empty())
    fail("this list may hold only ", kind);
  if (is_strings) return into.set(name, items.strings);
  if (kind == "floats" || items.has_float()) return into.set(name, items.floats);
  into.set(name, items.integers);
}

void read_entry_value(Scanner& in, const char* name, AttrsRef into, TextSymbols* symbols) {
  if (symbols != nullptr && in.peek() == '(') return into.set(name, read_extent(in, *symbols));
  if (symbols != nullptr && in.peek() == '[' && at_list_of_extents(in, *symbols)) {
    Extents extents;
    in.read_list('[', ']', [&] { extents.push_back(read_extent(in, *symbols)); });
    return into.set(name, extents);
  }
  const size_t start = in.position();
  const std::string_view word = in.read_word();
  if (word == "true" || word == "false") return into.set(name, word == "true");
  const bool has_brackets = in.peek() == '[';
  if (has_brackets && (word.empty() || word == "floats" || word == "strings"))
    return read_list_entry(in, word, name, into);
  in.rewind(start);
  if (has_brackets) {
    const Type type = read_type(in, nullptr).hinted();
    const bool is_base64 = in.accept_word("base64");
    return into.set(name, is_base64 ? read_base64_tensor(in, type) : read_listed_tensor(in, type));
  }
  Items item;
  item.read(in);
  if (!item.strings.empty()) return into.set(name, item.strings[0]);
  if (item.has_float()) return into.set(name, item.floats[0]);
  into.set(name, item.integers[0]);
}

}  // namespace

SymbolicType read_type(Scanner& in, TextSymbols* symbols) {
  const size_t start = in.position();
  SymbolicType type{dtype_named(in.read_name("a type, such as float32[2, 3]")), {}};
  in.read_list('[', ']', [&] {
    if (symbols != nullptr) return type.shape.push_back(read_extent(in, *symbols));
    if (in.at_name())
      fail("'", in.read_number(), "' is not an integer; a value of 'fwir 2' may have symbols");
    type.shape.emplace_back(static_cast<int64_t>(integer_bits(in.read_number(), DType::Int64)));
  });
  in.blame(start);
  check_type(type.hinted().c());
  return type;
}

void read_dictionary(Scanner& in, AttrsRef into, TextSymbols* symbols) {
  in.read_list('{', '}', [&] {
    const std::string name = in.read_name("a name");
    if (into.has(name.c_str())) fail("'", name, "' is given twice");
    in.expect(':');
    read_entry_value(in, name.c_str(), into, symbols);
  });
}

}  // namespace fusewright::core
