// Many float32 models were trained in 16 bits. Their weights lose nothing in half the memory.
#pragma once

#include <fusewright/types.hpp>
#include <optional>

namespace fusewright::cpu {

// The half type that holds every element of a float32 tensor exactly. A tensor is read whole only
// if its start has such a type, and then only once.
std::optional<DType> exact_half_type(const Tensor& floats);

// The float16 of the float32 with those bits, which it holds exactly.
constexpr uint16_t exact_float16(uint32_t bits) {
  const int exponent = static_cast<int>(bits >> 23 & 0xFF) - (127 - 15);
  const uint32_t fraction = bits & 0x7FFFFF;
  uint32_t size = 0;
  if (exponent > 0) {
    size = static_cast<uint32_t>(exponent) << 10 | fraction >> 13;
  } else if (exponent > -10) {
    size = (fraction | 0x800000) >> (14 - exponent);
  }
  return static_cast<uint16_t>((bits >> 16 & 0x8000) | size);
}

}  // namespace fusewright::cpu
