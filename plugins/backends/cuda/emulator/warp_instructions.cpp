// The manual's names: a lane's group is lane / 4, and its place in the group is lane % 4.
#include "emulator/warp_instructions.hpp"

#include <array>
#include <bit>
#include <cstdint>

namespace fusewright::cuda {
namespace {

using WarpLanes = std::span<WarpCall* const, 32>;

// "Warp-level matrix load instruction: ldmatrix". Lanes 8i to 8i + 7 name the rows of matrix i.
// Register i of a lane gets two neighbours in row `group` of that matrix, or of its transpose.
void load_matrices(WarpLanes lanes, bool is_transposed) {
  for (int lane = 0; lane < 32; ++lane) {
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto element = [&](int row, int column) -> unsigned {
        if (is_transposed) std::swap(row, column);
        return static_cast<const uint16_t*>(lanes[matrix * 8 + row]->row)[column];
      };
      lanes[lane]->loaded[matrix] =
          element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
    }
  }
}

// Element i of a fragment, counting from the low bits of its first register.
float element_of(WarpCall::Kind kind, const unsigned* registers, int i) {
  if (kind == WarpCall::MultiplyTf32) return std::bit_cast<float>(registers[i] & ~0x1FFFU);
  const auto bits = static_cast<uint16_t>(registers[i / 2] >> i % 2 * 16);
  if (kind == WarpCall::MultiplyBf16) return std::bit_cast<float>(uint32_t{bits} << 16);
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t rest = (bits & 0x7FFFU) << 13;
  if ((bits & 0x7C00) == 0x7C00) return std::bit_cast<float>(sign | rest | 0x7F800000);
  return std::bit_cast<float>(sign | rest) * 0x1p112F;
}

// "Matrix Fragments for mma.m16n8k16 with floating point type", and "for mma.m16n8k8" with tf32.
void multiply(WarpLanes lanes, WarpCall::Kind kind) {
  const int each = kind == WarpCall::MultiplyTf32 ? 1 : 2;  // Elements in a register.
  const int depth = 8 * each;
  std::array<std::array<float, 16>, 16> a{};
  std::array<std::array<float, 8>, 16> b{};
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane / 4;
    const int first = lane % 4 * each;
    for (int i = 0; i < 4 * each; ++i) {
      a[group + i / each % 2 * 8][first + i % each + i / each / 2 * depth / 2] =
          element_of(kind, lanes[lane]->left, i);
    }
    for (int i = 0; i < 2 * each; ++i)
      b[first + i % each + i / each * depth / 2][group] = element_of(kind, lanes[lane]->right, i);
  }
  for (int row = 0; row < 16; ++row) {
    std::array<float, 8> products{};
    for (int k = 0; k < depth; ++k) {
      for (int column = 0; column < 8; ++column) products[column] += a[row][k] * b[k][column];
    }
    for (int column = 0; column < 8; ++column)
      lanes[row % 8 * 4 + column / 2]->sums[row / 8 * 2 + column % 2] += products[column];
  }
}

}  // namespace

void carry_out(WarpLanes lanes) {
  const WarpCall::Kind kind = lanes[0]->kind;
  if (kind == WarpCall::Load || kind == WarpCall::LoadTransposed)
    return load_matrices(lanes, kind == WarpCall::LoadTransposed);
  multiply(lanes, kind);
}

}  // namespace fusewright::cuda
