// The value of an option as text that both YAML and JSON read.
#pragma once

#include <charconv>
#include <fusewright/types.hpp>

#include "common/spelling.hpp"

namespace fusewright::core {

inline std::string value_text(int64_t value) { return text(value); }
inline std::string value_text(const char* value) { return quoted_text(value); }
inline std::string value_text(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr};
}

template <class Item>
std::string items_text(fw_attr attr) {
  Names items;
  for (const Item item : std::span(static_cast<const Item*>(attr.data), attr.count))
    items.push_back(value_text(item));
  return '[' + join(items) + ']';
}

inline std::string value_text(fw_attr attr) {
  switch (attr.kind) {
    case FW_ATTR_BOOL: return *static_cast<const bool*>(attr.data) ? "true" : "false";
    case FW_ATTR_INT: return value_text(*static_cast<const int64_t*>(attr.data));
    case FW_ATTR_FLOAT: return value_text(*static_cast<const double*>(attr.data));
    case FW_ATTR_STRING: return value_text(static_cast<const char*>(attr.data));
    case FW_ATTR_INTS: return items_text<int64_t>(attr);
    case FW_ATTR_FLOATS: return items_text<double>(attr);
    case FW_ATTR_STRINGS: return items_text<const char*>(attr);
    default: return "null";
  }
}

}  // namespace fusewright::core
