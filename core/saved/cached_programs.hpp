// Programs kept on disk between processes, unasked. It is only ever a short cut: a damaged entry is
// a miss, and a failure to write is no error.
#pragma once

#include "runtime/model.hpp"
#include "runtime/program_cache.hpp"

namespace fusewright::core {

// Null if the cache is off. Both arguments must outlive it.
std::unique_ptr<ProgramStore> new_cache_store(ProgramCache::Shared& shared, const OpenModel& model);

}  // namespace fusewright::core
