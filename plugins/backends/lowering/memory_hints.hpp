// Prefetches and streaming stores. They change no result.
#pragma once

#include "lowering/kernel.hpp"

namespace fusewright::lowering {

void add_memory_hints(Kernel& kernel, const Hardware& hardware);

}  // namespace fusewright::lowering
