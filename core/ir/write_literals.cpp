// Writing values as .fwir text, in the shortest form that reads back to the same bits.
#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>

#include "ir/limits.hpp"
#include "ir/literals.hpp"
#include "primitives/lanes.hpp"

namespace fusewright::core {
namespace {

constexpr int64_t kMostListedElements = 256;

template <class Number, class... Format>
std::string digits_of(Number number, Format... format) {
  std::array<char, 40> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number, format...).ptr};
}

std::string float_text(DType dtype, uint64_t bits) {
  const double number = float_from_bits(dtype, bits);
  if (bits == plain_nan_bits(dtype)) return "nan";
  if (std::isnan(number)) return text("nan(0x", digits_of(bits, 16), ")");
  if (dtype == DType::Float64) return digits_of(number);
  if (dtype == DType::Float32) return digits_of(static_cast<float>(number));
  for (int precision = 0;; ++precision) {
    const std::string digits = digits_of(number, std::chars_format::scientific, precision);
    double shorter = 0;
    std::from_chars(digits.data(), digits.data() + digits.size(), shorter);
    if (bits_from_float(dtype, shorter) == bits) return digits_of(shorter);
  }
}

// With a point, so that it does not read back as an integer.
std::string float_attr_text(double number) {
  std::string digits = float_text(DType::Float64, std::bit_cast<uint64_t>(number));
  if (digits.find_first_not_of("-0123456789") == std::string::npos) digits += ".0";
  return digits;
}

std::string real_element_text(DType dtype, const std::byte* element) {
  if (is_float(dtype)) {
    uint64_t bits = 0;
    std::memcpy(&bits, element, bytes_of(dtype));
    return float_text(dtype, bits);
  }
  Lane lane{};
  load_lanes(dtype, element, 1, {&lane, 1});
  if (dtype == DType::Bool) return lane.u != 0 ? "true" : "false";
  return is_signed(dtype) ? digits_of(lane.i) : digits_of(lane.u);
}

std::string element_text(DType dtype, const std::byte* element) {
  if (!is_complex(dtype)) return real_element_text(dtype, element);
  const DType part = part_type(dtype);
  return text('[', real_element_text(part, element), ", ",
              real_element_text(part, element + bytes_of(part)), ']');
}

void write_base64(std::string& out, std::span<const uint8_t> bytes) {
  out.reserve(out.size() + bytes.size() / 3 * 4 + 1024);
  for (size_t i = 0; i < bytes.size(); i += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - i);
    uint32_t group = 0;
    for (size_t j = 0; j < count; ++j) group |= bytes[i + j] << (16 - 8 * j);
    for (size_t j = 0; j < 4; ++j)
      out += j <= count ? kBase64Digits[group >> (18 - 6 * j) & 63] : '=';
  }
}

void write_tensor(std::string& out, const Tensor& tensor, bool abridge) {
  const Type type = tensor.type();
  const int64_t width = bytes_of(type.dtype);
  const std::byte* data = tensor.data<std::byte>();
  int64_t count = type.elements();
  if (count > 1 && count <= kMaxFilledElements &&
      std::memcmp(data, data + width, (count - 1) * width) == 0)
    count = 1;

  out += text(type);
  if (count <= kMostListedElements) {
    out += " (";
    for (int64_t i = 0; i < count; ++i)
      out += text(i > 0 ? ", " : "", element_text(type.dtype, data + i * width));
    out += ')';
  } else if (abridge) {
    out += " (...)";
  } else {
    out += " base64 \"";
    write_base64(out, {tensor.data<uint8_t>(), static_cast<size_t>(type.bytes())});
    out += '"';
  }
}

std::string string_attr_text(std::string_view content) {
  const bool is_literal =
      content == "true" || content == "false" || content == "inf" || content == "nan";
  return is_literal ? quoted_string(content) : written_name(content);
}

template <class Item, class ItemText>
std::string list_text(fw_attr attr, const char* kind_if_empty, ItemText item_text) {
  std::string out = text(attr.count == 0 ? kind_if_empty : "", '[');
  for (size_t i = 0; i < attr.count; ++i)
    out += text(i > 0 ? ", " : "", item_text(static_cast<const Item*>(attr.data)[i]));
  return out + ']';
}

// The brackets tell a symbol from a bare string.
std::string extent_text(Extent extent) {
  return extent.number() ? text(extent) : text('(', extent, ')');
}

void write_value(std::string& out, AttrsView dictionary, fw_attr attr, bool abridge) {
  const auto listed = [&] { return fw_attrs_find(dictionary.handle(), attr.name); };
  switch (attr.kind) {
    case FW_ATTR_BOOL: out += dictionary.get_bool(attr.name) ? "true" : "false"; break;
    case FW_ATTR_INT: out += extent_text(dictionary.get_extent(attr.name)); break;
    case FW_ATTR_FLOAT: out += float_attr_text(dictionary.get_float(attr.name)); break;
    case FW_ATTR_STRING: out += string_attr_text(dictionary.get_string(attr.name)); break;
    case FW_ATTR_INTS: out += text(dictionary.get_extents(attr.name)); break;
    case FW_ATTR_FLOATS: out += list_text<double>(listed(), "floats", float_attr_text); break;
    case FW_ATTR_STRINGS: out += list_text<const char*>(listed(), "strings", quoted_string); break;
    default: write_tensor(out, dictionary.get_tensor(attr.name), abridge);
  }
}

}  // namespace

void write_dictionary(std::string& out, AttrsView dictionary, bool abridge) {
  out += '{';
  for (size_t i = 0; i < dictionary.size(); ++i) {
    const fw_attr attr = fw_attrs_peek(dictionary.handle(), dictionary.name(i));
    out += text(i > 0 ? ", " : "", written_name(attr.name), ": ");
    write_value(out, dictionary, attr, abridge);
  }
  out += '}';
}

}  // namespace fusewright::core
