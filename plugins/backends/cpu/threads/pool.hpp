// Where a team's helpers come from. docs/threads.md tells users the same.
#pragma once

#include <functional>
#include <string_view>

#include "threads/team.hpp"

namespace fusewright::cpu {

struct Threads {
  enum class Pool { Own, OpenMp };

  int count = 1;
  Pool pool = Pool::Own;
};

// From the backend's options `threads` and `thread_pool`.
Threads choose_threads(int64_t count, std::string_view pool);

// Calls `body` on this thread, with a team of at most `threads.count` seats that is its alone. It
// allocates only when the process needs more teams or threads than it ever did.
void lead_team(Threads threads, const std::function<void(Team&)>& body);

// The same for a callable of any size, for which std::function might allocate.
template <class Body>
void with_team(Threads threads, const Body& body) {
  lead_team(threads, std::cref(body));
}

// Starts the jobs in order. If any throw, the first of them in the list is heard.
void run_in_parallel(const std::vector<std::function<void()>>& jobs, Threads threads);

}  // namespace fusewright::cpu
