// Maps transposes and matrix products onto tiles in shared memory.
#pragma once

#include "schedule/plan.hpp"

namespace fusewright::cuda {

// Nothing if the stage is better off as plain element-wise work.
std::optional<Mapping> map_transpose(const Stage& stage, const std::vector<Buffer>& buffers);
// Elements from one line of a square to the next. The padding spreads a column over all banks.
int square_pitch(const Transpose& transpose, DType dtype);

Mapping map_tiled_product(const Stage& stage);
int tile_pitch(const TiledProduct::Side& side);

}  // namespace fusewright::cuda
