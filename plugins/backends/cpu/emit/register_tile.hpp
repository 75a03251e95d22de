// The innermost loop of a product of floats: a few rows by one panel, with all sums in registers.
#pragma once

#include <fusewright/types.hpp>

#include "emit/control.hpp"

namespace fusewright::cpu {

constexpr int tile_unrolling = 4;

// What is fixed in the code that multiplies one tile of rows by a panel.
struct TileShape {
  DType dtype;
  int64_t rows;
  int64_t width;
  // Each of the two optionals is an argument where it is empty.
  std::optional<int64_t> left_step;
  int64_t right_step;
  int64_t result_stride;
  // Bytes of the next panel to fetch in each unrolled step, so that the tiles share it out.
  std::optional<int64_t> prefetch_step;
  bool has_odd_depth;
  int64_t banks;
};

struct TileArguments {
  Val left;
  Val row_offsets;  // Points at the distance of each row from `left`.
  Val right;
  Val ahead;  // What to fetch.
  Val depth;
  Val left_step;
  Val prefetch_step;
};

// Gives the sums of each row as one vector, whose lanes are a power of two.
std::vector<Val> emit_tile(Builder& builder, const TileShape& shape,
                           const TileArguments& arguments);

// Calls code that all kernels share. It stores the sums at `result`, or adds them if `adds` is 1.
void call_tile(Builder& builder, const TileShape& shape, const TileArguments& arguments, Val result,
               Val adds);

}  // namespace fusewright::cpu
