// Types, numbers, tensors and dictionaries in .fwir text.
#pragma once

#include <functional>
#include <map>

#include "ir/scanner.hpp"

namespace fusewright::core {

// The symbols of a text of version 2.
struct TextSymbols {
  // For a symbol that an input mentions with no `extent` statement before it.
  static constexpr int64_t kDefaultHint = 16;

  Extent find(const std::string& name);

  std::function<Extent(const std::string& name, int64_t hint)> declare;
  bool may_declare = false;
  std::map<std::string, Extent> known{};
};

// read_extents.cpp
Extent read_extent(Scanner& in, TextSymbols& symbols);
ExtentCondition read_condition(Scanner& in, TextSymbols& symbols);
// Whether the list that comes next mentions a symbol.
bool at_list_of_extents(Scanner& in, const TextSymbols& symbols);

// read_literals.cpp. `symbols` is null where only numbers are allowed.
SymbolicType read_type(Scanner& in, TextSymbols* symbols);
void read_dictionary(Scanner& in, AttrsRef into, TextSymbols* symbols = nullptr);

// write_literals.cpp
void write_dictionary(std::string& out, AttrsView dictionary, bool abridge);

inline constexpr std::string_view kBase64Digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

// The bits of the NaN that is written plainly as `nan`.
constexpr uint64_t plain_nan_bits(DType dtype) {
  switch (dtype) {
    case DType::Float16: return 0x7E00;
    case DType::BFloat16: return 0x7FC0;
    case DType::Float32: return 0x7FC0'0000;
    default: return 0x7FF8'0000'0000'0000;
  }
}

}  // namespace fusewright::core
