// Decides which products go to cuBLAS.
#pragma once

#include "schedule/plan.hpp"

namespace fusewright::cuda {

std::optional<Mapping> map_library_product(const Stage& stage, const std::vector<Buffer>& buffers,
                                           const Choices& choices);

// If cuBLAS is worth a second launch for the product's epilogue, moves that to a stage of its own.
std::optional<Stage> split_off_epilogue(Stage& stage, std::vector<Buffer>& buffers,
                                        const Choices& choices);

}  // namespace fusewright::cuda
