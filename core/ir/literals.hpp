// Types, numbers, tensors and dictionaries in .fwir text.
#pragma once

#include "ir/scanner.hpp"

namespace fusewright::core {

// read_literals.cpp
Type read_type(Scanner& in);
void read_dictionary(Scanner& in, AttrsRef into);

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
