#include "print/code.hpp"

#include <algorithm>
#include <bit>

#include "lowering/ir/extents.hpp"

namespace fusewright::cuda {

// For any x below 2^31, x / d is x * m >> s, with s = 31 + ceil(log2(d)) and m = ceil(2^s / d).
int64_t Number::at(std::span<const int64_t> symbols) const {
  const int64_t value = extent.at(symbols);
  if (!is_inverse) return value;
  const auto divisor = static_cast<uint64_t>(std::clamp<int64_t>(value, 1, INT32_MAX));
  const uint64_t shift = 31 + std::bit_width(divisor - 1);
  return static_cast<int64_t>(shift << 32 | ((uint64_t{1} << shift) + divisor - 1) / divisor);
}

std::string Code::argument(const Number& wanted) {
  const auto position = std::ranges::find(numbers_, wanted) - numbers_.begin();
  if (position == std::ssize(numbers_)) numbers_.push_back(wanted);
  return text('n', position);
}

std::string Code::number(Extent extent) {
  return extent.number() ? text(extent.hint()) : argument({extent});
}

std::string Code::division(const char* function, const std::string& value, Extent divisor) {
  const std::string plain = number(divisor);
  return text(function, "(Index(", value, "), ", plain, ", ", argument({divisor, true}), ')');
}

std::string Code::quotient(const std::string& value, Extent divisor) {
  if (!divisor.number()) return division("quotient", value, divisor);
  return divisor == 1 ? value : text("Index(Count(", value, ") / ", divisor.hint(), ')');
}

std::string Code::remainder(const std::string& value, Extent divisor) {
  return divisor.number() ? text("Index(Count(", value, ") % ", divisor.hint(), ')')
                          : division("left_over", value, divisor);
}

std::string Code::below(const std::string& value, Extent end, int64_t tile) {
  return lowering::divides(tile, end) ? "" : text(value, " < ", number(end));
}

}  // namespace fusewright::cuda
