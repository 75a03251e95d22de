#include "schedule/exact_halves.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <unordered_map>

namespace fusewright::cpu {
namespace {

constexpr int64_t first_elements = 256;

// It is not 0 if the type would lose some of them. Infinities and NaN count as lost to float16.
uint32_t lost_to_bfloat16(uint32_t bits) { return bits & 0xFFFF; }
uint32_t lost_to_float16(uint32_t bits) {
  const int exponent = static_cast<int>(bits >> 23 & 0xFF) - (127 - 15);
  if (exponent > 0 && exponent < 31) return bits & 0x1FFF;
  if (exponent <= 0 && exponent > -10) return bits & ((1U << (14 - exponent)) - 1);
  return bits & 0x7FFFFFFF;
}

template <uint32_t (*lost)(uint32_t)>
bool loses_nothing(const char* bytes, int64_t count) {
  uint32_t all = 0;
  const auto add = [&](int64_t position) {
    uint32_t bits = 0;
    std::memcpy(&bits, bytes + position * sizeof(bits), sizeof(bits));
    all |= lost(bits);
  };
  int64_t done = 0;
  for (; done + first_elements <= count && all == 0; done += first_elements) {
    for (int64_t i = 0; i < first_elements; ++i) add(done + i);
  }
  for (; done < count && all == 0; ++done) add(done);
  return all == 0;
}

std::optional<DType> type_of_first(const char* bytes, int64_t count) {
  if (loses_nothing<lost_to_bfloat16>(bytes, count)) return DType::BFloat16;
  if (loses_nothing<lost_to_float16>(bytes, count)) return DType::Float16;
  return std::nullopt;
}

}  // namespace

std::optional<DType> exact_half_type(const Tensor& floats) {
  static std::mutex mutex;
  static std::unordered_map<uint64_t, std::optional<DType>> known;
  if (const std::lock_guard lock(mutex); known.contains(floats.id())) return known[floats.id()];
  // As bytes, a mapped tensor needs no aligned copy.
  const char* bytes = floats.view({DType::UInt8, {floats.bytes()}}).data<char>();
  if (!type_of_first(bytes, std::min(floats.elements(), first_elements))) return std::nullopt;
  const std::optional<DType> found = type_of_first(bytes, floats.elements());
  floats.evict();
  const std::lock_guard lock(mutex);
  return known[floats.id()] = found;
}

}  // namespace fusewright::cpu
