// Maps products of so few rows that their time is that of reading the right operand once.
#pragma once

#include "schedule/plan.hpp"

namespace fusewright::cuda {

std::optional<Mapping> map_few_rows(const Stage& stage, const std::vector<Buffer>& buffers,
                                    const Choices& choices);

}  // namespace fusewright::cuda
