// The instructions with which a processor multiplies and adds, by name. Each sums the products of
// the numbers in one 32-bit lane of its two operands. A name is empty if there is none.
#pragma once

#include <string_view>

namespace fusewright::cpu {

struct DotInstructions {
  std::string_view floats;
  std::string_view bfloats{};
  std::string_view shorts{};
  // Unsigned bytes by signed ones.
  std::string_view bytes{};
  // The same, where one side is so small that no sum of two can saturate.
  std::string_view small_bytes{};
};

}  // namespace fusewright::cpu
