// Prefetches and streaming stores. They change no result.
#pragma once

#include "lowering/kernel.hpp"

namespace fusewright::lowering {

void add_memory_hints(Kernel& kernel, const LoweringOptions& options);

}  // namespace fusewright::lowering
