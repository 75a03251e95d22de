// Finds the Sorts that need only select: those whose results are read by Slices alone, as in TopK.
#pragma once

#include "lowering/build/rules.hpp"

namespace fusewright::lowering {

void mark_selections(Graph kernel, Marks& marks);

}  // namespace fusewright::lowering
