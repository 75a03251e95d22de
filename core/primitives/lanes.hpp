// Elements widened to 64 bits, so that the reference semantics are written once for floats, once
// for signed and once for unsigned integers, rather than once for each element type.
#pragma once

#include <bit>
#include <cstddef>
#include <fusewright/types.hpp>

namespace fusewright::core {

static_assert(std::endian::native == std::endian::little, "bits are read from their low bytes");

// A float as a double, an integer extended to 64 bits, or a bool as 0 or 1.
union Lane {
  double f;
  int64_t i;
  uint64_t u;
};

// Few enough to stay in the nearest cache.
inline constexpr int64_t kLanesPerBlock = 512;
using LaneBlock = std::array<Lane, kLanesPerBlock>;

// The type of a complex value's parts; any other type itself.
constexpr DType part_type(DType dtype) {
  if (dtype == DType::Complex64) return DType::Float32;
  return dtype == DType::Complex128 ? DType::Float64 : dtype;
}

struct IntegerRange {
  Lane lowest;
  Lane highest;
};

// For integers and bool.
IntegerRange integer_range(DType dtype);

double float_from_bits(DType dtype, uint64_t bits);
// Rounds once, to nearest even.
uint64_t bits_from_float(DType dtype, double number);

// Strides count elements, and may be zero or negative. No type here is complex.
void load_lanes(DType dtype, const std::byte* first, int64_t stride, std::span<Lane> lanes);
// Rounds floats, and keeps the low bits of integers.
void store_lanes(DType dtype, std::span<const Lane> lanes, std::byte* first, int64_t stride);
// Changes lanes so that storing them as `to` gives what Cast does.
void convert_lanes(DType from, DType to, std::span<Lane> lanes);
// Half types compute in float32, so their results round to that before they are stored.
void round_as_computed(DType dtype, std::span<Lane> lanes);

// A tensor's elements by flat index.
class Elements {
public:
  explicit Elements(const Tensor& tensor)
      : dtype_(tensor.dtype()), width_(bytes_of(dtype_)), data_(tensor.data<std::byte>()) {}

  DType dtype() const { return dtype_; }
  int64_t width() const { return width_; }
  std::byte* at(int64_t index) const { return data_ + index * width_; }
  void load(int64_t first, int64_t stride, std::span<Lane> lanes) const {
    load_lanes(dtype_, at(first), stride, lanes);
  }
  void store(int64_t first, int64_t stride, std::span<const Lane> lanes) const {
    store_lanes(dtype_, lanes, at(first), stride);
  }
  Lane get(int64_t index) const {
    Lane lane{};
    load(index, 1, {&lane, 1});
    return lane;
  }
  void set(int64_t index, Lane lane) const { store(index, 1, {&lane, 1}); }

private:
  DType dtype_;
  int64_t width_;
  std::byte* data_;
};

// Calls visit(start, lanes) for each block of `count` elements, with room for that block.
template <class Visit>
void for_each_block(int64_t count, const Visit& visit) {
  LaneBlock block;
  for (int64_t start = 0; start < count; start += kLanesPerBlock) {
    const int64_t size = count - start < kLanesPerBlock ? count - start : kLanesPerBlock;
    visit(start, std::span<Lane>(block.data(), size));
  }
}

}  // namespace fusewright::core
