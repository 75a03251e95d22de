// Cuts groups into tasks, and moves what never leaves a task into its scratch memory.
#pragma once

#include "lowering/kernel.hpp"

namespace fusewright::lowering {

void tile_groups(Kernel& kernel, const Hardware& hardware);

// Adds what changes no price: legs, prefetches and streaming stores.
void refine_loops(Kernel& kernel, const LoweringOptions& options);

}  // namespace fusewright::lowering
