// A whole plan on the simulated chip.
#pragma once

#include <fusewright/backend.hpp>

#include "chip.hpp"

namespace fusewright::ascend {

std::unique_ptr<Executable> compile_plan(Graph plan, const Chip& chip);

}  // namespace fusewright::ascend
