// Finds the programs that together serve a space of requests.
//
// A compilation answers for a region: the requests that its guards allow. That holds too where the
// model refuses the request. So it compiles for one point, looks around that region for a point
// that none contains, and so on until it finds no more.
#pragma once

#include "runtime/program_cache.hpp"
#include "saving/space.hpp"

namespace fusewright::core {

class ProgramSearch {
public:
  // `programs` does the compiling, and keeps none.
  ProgramSearch(const ProgramCache& programs, std::string why_pinned)
      : programs_(programs), why_pinned_(std::move(why_pinned)) {}

  // Adds what the space needs, and narrows its variables to what is served. If the model takes none
  // of its requests, it gives the first refusal. It fails if they need too many programs.
  std::optional<Error> cover(Space& space);
  bool serves(const Sample& sample) const;

  const std::vector<ProgramCache::EntryRef>& entries() const { return entries_; }
  // What pinned each variable that was left at one value.
  const Names& stayed() const { return stayed_; }

private:
  class Walk;

  const ProgramCache& programs_;
  std::string why_pinned_;
  std::vector<ProgramCache::EntryRef> entries_;
  Names stayed_;
};

}  // namespace fusewright::core
