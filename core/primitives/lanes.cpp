#include "primitives/lanes.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace fusewright::core {
namespace {

constexpr int kDoubleFractionBits = 52;
constexpr int kDoubleBias = 1023;

// A 16-bit IEEE-style float.
struct HalfFormat {
  int fraction_bits;
  int bias;

  constexpr uint64_t infinity() const { return uint64_t{2U * bias + 1} << fraction_bits; }

  double widen(uint64_t bits) const {
    const uint64_t magnitude = bits & 0x7FFF;
    uint64_t wide = magnitude << (kDoubleFractionBits - fraction_bits);
    if (magnitude >= infinity()) {
      wide |= uint64_t{0x7FF} << kDoubleFractionBits;
    } else {
      // Read as a double it is too small by the difference of the biases, subnormals included.
      const auto scale =
          std::bit_cast<double>(uint64_t{2U * kDoubleBias - bias} << kDoubleFractionBits);
      wide = std::bit_cast<uint64_t>(std::bit_cast<double>(wide) * scale);
    }
    return std::bit_cast<double>(wide | (bits & 0x8000) << 48);
  }

  uint64_t narrow(double number) const {
    constexpr uint64_t kLeadingOne = uint64_t{1} << kDoubleFractionBits;
    const auto bits = std::bit_cast<uint64_t>(number);
    const uint64_t sign = bits >> 48 & 0x8000;
    const uint64_t fraction = bits & (kLeadingOne - 1);
    const int dropped = kDoubleFractionBits - fraction_bits;
    if (std::isnan(number)) return sign | infinity() | (fraction | kLeadingOne / 2) >> dropped;

    const int exponent = static_cast<int>(bits >> kDoubleFractionBits & 0x7FF) - kDoubleBias + bias;
    const int shift = dropped + std::max(1 - exponent, 0);
    if (shift > kDoubleFractionBits + 1) return sign;
    const uint64_t significand = fraction | kLeadingOne;
    const uint64_t below_half = (uint64_t{1} << (shift - 1)) - 1;
    const uint64_t rounded = (significand + below_half + (significand >> shift & 1)) >> shift;
    // The leading one, and any carry, add to the exponent.
    const uint64_t base = static_cast<uint64_t>(std::max(exponent - 1, 0)) << fraction_bits;
    return sign | std::min(base + rounded, infinity());
  }
};

constexpr HalfFormat kFloat16{10, 15};
constexpr HalfFormat kBFloat16{7, 127};

template <class Stored, class Widen>
void load_each(const std::byte* first, int64_t stride, std::span<Lane> lanes, Widen widen) {
  for (int64_t i = 0; i < std::ssize(lanes); ++i) {
    Stored element;
    std::memcpy(&element, first + i * stride * int64_t{sizeof(Stored)}, sizeof(Stored));
    lanes[i] = widen(element);
  }
}

template <class Narrow>
void store_each(std::span<const Lane> lanes, std::byte* first, int64_t stride, Narrow narrow) {
  for (int64_t i = 0; i < std::ssize(lanes); ++i) {
    const auto element = narrow(lanes[i]);
    std::memcpy(first + i * stride * int64_t{sizeof(element)}, &element, sizeof(element));
  }
}

template <class Stored>
void load_integers(const std::byte* first, int64_t stride, std::span<Lane> lanes) {
  load_each<Stored>(first, stride, lanes, [](Stored x) { return Lane{.i = x}; });
}

template <class Stored>
void store_integers(std::span<const Lane> lanes, std::byte* first, int64_t stride) {
  store_each(lanes, first, stride, [](Lane x) { return static_cast<Stored>(x.u); });
}

void saturate_floats(DType to, std::span<Lane> lanes) {
  const IntegerRange range = integer_range(to);
  const auto lowest = static_cast<double>(range.lowest.i);
  const auto highest = static_cast<double>(range.highest.u);  // It may round up, never down.
  for (Lane& lane : lanes) {
    const double x = lane.f;
    if (std::isnan(x)) {
      lane.u = 0;
    } else if (x <= lowest || x >= highest) {
      lane = x <= lowest ? range.lowest : range.highest;
    } else if (x < 0) {
      lane.i = static_cast<int64_t>(x);
    } else {
      lane.u = static_cast<uint64_t>(x);
    }
  }
}

template <class Float>
void round_integers(bool from_signed, std::span<Lane> lanes) {
  for (Lane& lane : lanes)
    lane.f = from_signed ? static_cast<Float>(lane.i) : static_cast<Float>(lane.u);
}

}  // namespace

IntegerRange integer_range(DType dtype) {
  if (dtype == DType::Bool) return {{.u = 0}, {.u = 1}};
  const uint64_t ones = UINT64_MAX >> (64 - 8 * bytes_of(dtype));
  if (is_signed(dtype)) return {{.u = ~(ones >> 1)}, {.u = ones >> 1}};
  return {{.u = 0}, {.u = ones}};
}

double float_from_bits(DType dtype, uint64_t bits) {
  Lane lane{};
  load_lanes(dtype, reinterpret_cast<const std::byte*>(&bits), 1, {&lane, 1});
  return lane.f;
}

uint64_t bits_from_float(DType dtype, double number) {
  const Lane lane{.f = number};
  uint64_t bits = 0;
  store_lanes(dtype, {&lane, 1}, reinterpret_cast<std::byte*>(&bits), 1);
  return bits;
}

void load_lanes(DType dtype, const std::byte* first, int64_t stride, std::span<Lane> lanes) {
  switch (dtype) {
    case DType::Bool:
      return load_each<uint8_t>(first, stride, lanes, [](uint8_t x) { return Lane{.u = x != 0}; });
    case DType::Int8: return load_integers<int8_t>(first, stride, lanes);
    case DType::Int16: return load_integers<int16_t>(first, stride, lanes);
    case DType::Int32: return load_integers<int32_t>(first, stride, lanes);
    case DType::UInt8: return load_integers<uint8_t>(first, stride, lanes);
    case DType::UInt16: return load_integers<uint16_t>(first, stride, lanes);
    case DType::UInt32: return load_integers<uint32_t>(first, stride, lanes);
    case DType::Float16:
      return load_each<uint16_t>(first, stride, lanes,
                                 [](uint16_t x) { return Lane{.f = kFloat16.widen(x)}; });
    case DType::BFloat16:
      return load_each<uint16_t>(first, stride, lanes,
                                 [](uint16_t x) { return Lane{.f = kBFloat16.widen(x)}; });
    case DType::Float32:
      return load_each<float>(first, stride, lanes, [](float x) { return Lane{.f = x}; });
    default: return load_integers<int64_t>(first, stride, lanes);
  }
}

void store_lanes(DType dtype, std::span<const Lane> lanes, std::byte* first, int64_t stride) {
  switch (dtype) {
    case DType::Bool:
      return store_each(lanes, first, stride, [](Lane x) { return static_cast<uint8_t>(x.u & 1); });
    case DType::Int8:
    case DType::UInt8: return store_integers<uint8_t>(lanes, first, stride);
    case DType::Int16:
    case DType::UInt16: return store_integers<uint16_t>(lanes, first, stride);
    case DType::Int32:
    case DType::UInt32: return store_integers<uint32_t>(lanes, first, stride);
    case DType::Float16:
      return store_each(lanes, first, stride,
                        [](Lane x) { return static_cast<uint16_t>(kFloat16.narrow(x.f)); });
    case DType::BFloat16:
      return store_each(lanes, first, stride,
                        [](Lane x) { return static_cast<uint16_t>(kBFloat16.narrow(x.f)); });
    case DType::Float32:
      return store_each(lanes, first, stride, [](Lane x) { return static_cast<float>(x.f); });
    default: return store_integers<uint64_t>(lanes, first, stride);
  }
}

void convert_lanes(DType from, DType to, std::span<Lane> lanes) {
  if (to == DType::Bool) {
    for (Lane& lane : lanes) lane.u = is_float(from) ? lane.f != 0 : lane.u != 0;
  } else if (is_float(from)) {
    if (!is_float(to)) saturate_floats(to, lanes);
  } else if (to == DType::Float32) {
    round_integers<float>(is_signed(from), lanes);
  } else if (is_float(to)) {
    round_integers<double>(is_signed(from), lanes);
  }
}

void round_as_computed(DType dtype, std::span<Lane> lanes) {
  if (!is_half(dtype)) return;
  for (Lane& lane : lanes) lane.f = static_cast<float>(lane.f);
}

}  // namespace fusewright::core
