#include "emit/transposing.hpp"

namespace fusewright::cpu {
namespace {

// Swaps one bit of the line's number with the same bit of the lane's.
void exchange_bit(Builder& builder, int bit, Val& first, Val& second) {
  const int side = lanes_of(first);
  std::vector<int> low(side);
  std::vector<int> high(side);
  for (int lane = 0; lane < side; ++lane) {
    low[lane] = (lane & bit) == 0 ? lane : side + lane - bit;
    high[lane] = low[lane] + bit;
  }
  Val upper = builder.shuffle(first, second, high);
  first = builder.shuffle(first, second, low);
  second = upper;
}

}  // namespace

void transpose_lines(Builder& builder, std::vector<Val>& lines) {
  const auto side = static_cast<int>(lines.size());
  for (int bit = side / 2; bit > 0; bit /= 2) {
    for (int line = 0; line < side; ++line) {
      if ((line & bit) == 0) exchange_bit(builder, bit, lines[line], lines[line + bit]);
    }
  }
}

Val sum_each_line(Builder& builder, std::vector<Val> lines) {
  for (int bit = static_cast<int>(lines.size()) / 2; bit > 0; bit /= 2) {
    for (int line = 0; line < bit; ++line) {
      exchange_bit(builder, bit, lines[line], lines[line + bit]);
      lines[line] = LLVMBuildFAdd(builder.ir(), lines[line], lines[line + bit], "");
    }
  }
  return lines[0];
}

}  // namespace fusewright::cpu
