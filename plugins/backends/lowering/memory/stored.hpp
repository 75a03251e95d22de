// A Storage in a saved program. What it writes must be read by every later release.
#pragma once

#include <fusewright/saved.hpp>

#include "lowering/memory/storage.hpp"

namespace fusewright::lowering {

void write_storage(Writer writer, const Storage& storage);
Storage read_storage(Reader reader);

}  // namespace fusewright::lowering
