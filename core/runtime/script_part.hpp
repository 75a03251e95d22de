// The programs of one part of a script.
#pragma once

#include "runtime/model.hpp"
#include "runtime/program_cache.hpp"
#include "runtime/script_values.hpp"

namespace fusewright::core {

// A part's inputs have no declared shapes. An extent is a symbol if its producer left it free, or
// if it has differed between compilations. So channels stay numbers, and what varies compiles once.
class PartPrograms {
public:
  PartPrograms(ProgramCache::Shared& shared, const OpenModel& model, const fw_script& script,
               size_t part, std::vector<Port> ports);

  ProgramCache& cache() { return cache_; }
  // `fixed` has an entry for each input.
  ProgramCache::EntryRef find_or_compile(TensorList inputs, std::span<const FixedAxes> fixed,
                                         Caller& caller);

private:
  void note_extents(TensorList inputs, std::span<const FixedAxes> fixed);
  void fix_extents(fw_request& request) const;

  ProgramCache cache_;
  std::recursive_mutex compile_mutex_;
  // By input and rank, with -1 for a free extent.
  std::map<std::pair<size_t, size_t>, Shape> shapes_;
};

}  // namespace fusewright::core
