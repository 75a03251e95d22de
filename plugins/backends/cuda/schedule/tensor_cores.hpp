// Maps products of half types, and of float32 if TF32 is allowed, onto tensor cores.
#pragma once

#include "schedule/plan.hpp"

namespace fusewright::cuda {

// What lies between a value and memory.
struct Source {
  DType dtype;  // The narrowest that it has on the way, and so is exact in.
  // If the value is only this load, or zero where a condition fails.
  ExprId load = none;
  std::vector<ExprId> conditions{};
};
Source source_of(const Stage& stage, ExprId value, const std::vector<Buffer>& buffers);

// How to fill a tile with a value that varies along `var` and in `depth`.
TileOperand tile_operand(const Stage& stage, ExprId value, AtomId var, AtomId depth, DType dtype,
                         const std::vector<Buffer>& buffers);

// The size to choose tiles for. A symbolic extent that is small now may well be large later.
int64_t planned_size(Extent extent);

// Shares each of `tiles` among up to `most` blocks, as far as that fills the device in a run.
Parts share_tiles(Extent tiles, Extent most, int64_t floats_a_part, const Choices& choices);

// The type in which tensor cores would take the operands, if they can.
std::optional<DType> tensor_core_type(const Stage& stage, const std::vector<Buffer>& buffers,
                                      const Choices& choices);
std::optional<Mapping> map_tensor_product(const Stage& stage, const std::vector<Buffer>& buffers,
                                          const Choices& choices);

}  // namespace fusewright::cuda
