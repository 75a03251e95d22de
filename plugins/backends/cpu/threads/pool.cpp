#include "threads/pool.hpp"

#include <omp.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <fusewright/types.hpp>
#include <thread>

#include "threads/cores.hpp"

namespace fusewright::cpu {
namespace {

constexpr int64_t max_threads = 1024;

// The threads that lead a team at this moment.
std::atomic<int> leaders = 0;

// A team with threads of its own, which start when they are first wanted. It is never destroyed,
// since a helper may wake up long after the work that it was called for.
class Crew final : public Team {
public:
  Crew(int seats, Threads::Pool pool) : Team(seats), pool(pool) {}

  const Threads::Pool pool;
  std::atomic<bool> is_taken = true;
  Crew* next = nullptr;

private:
  // Leaders that work at the same time divide the cores among them.
  int muster() override {
    if (pool == Threads::Pool::OpenMp) return omp_get_num_threads();
    const int fair = std::max(cores_, seats()) / std::max(leaders.load(), 1);
    const int wanted = std::clamp(fair, 1, seats());
    try {
      for (; started_ < wanted; ++started_) start_helper(started_);
    } catch (const std::system_error& error) {
      fail("cannot start thread ", started_ + 1, " of ", seats(), ": ", error.what(),
           "; lower the backend's `threads`");
    }
    return wanted;
  }

  void start_helper(int seat) {
    std::thread([this, seat] {
      pthread_setname_np(pthread_self(), "fusewright");
      spread_over_openmp_places();
      help(seat);
    }).detach();
  }

  const int cores_ = default_thread_count();
  int started_ = 1;
};

// The list only grows, and has no lock that a fork could catch held.
std::atomic<Crew*> crews = nullptr;
std::atomic<bool> has_used_openmp = false;
bool is_openmp_lost = false;

// A child has none of its parent's threads. We can start others, but OpenMP would wait for ever.
void forget_threads() {
  for (Crew* crew = crews; crew != nullptr; crew = crew->next) crew->is_taken = true;
  leaders = 0;
  is_openmp_lost = has_used_openmp;
}

[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, forget_threads);

// Holds a crew. The same one serves run after run, so that its threads are still awake.
class Lease {
public:
  explicit Lease(Threads threads) : crew_(take(threads)) { ++leaders; }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    --leaders;
    crew_.is_taken = false;
  }

  Crew& crew() const { return crew_; }

private:
  static Crew& take(Threads threads) {
    for (Crew* crew = crews; crew != nullptr; crew = crew->next) {
      const bool fits = crew->seats() == threads.count && crew->pool == threads.pool;
      if (fits && !crew->is_taken.exchange(true)) return *crew;
    }
    Crew* made = new Crew(threads.count, threads.pool);
    made->next = crews;
    while (!crews.compare_exchange_weak(made->next, made)) {
    }
    return *made;
  }

  Crew& crew_;
};

void lead_openmp_threads(Team& team, const std::function<void(Team&)>& body) {
  has_used_openmp = true;
  team.recall();
  std::exception_ptr error;
#pragma omp parallel num_threads(team.seats())
  if (const int seat = omp_get_thread_num(); seat > 0) {
    team.help(seat);
  } else {
    try {
      body(team);
    } catch (...) {
      error = std::current_exception();
    }
    team.dismiss();
  }
  if (error) std::rethrow_exception(error);
}

}  // namespace

Threads choose_threads(int64_t count, std::string_view pool) {
  if (count < 0 || count > max_threads) {
    fail("`threads` must be from 1 to ", max_threads, ", or 0 for all cores, not ", count);
  }
  if (pool != "own" && pool != "openmp") {
    fail("`thread_pool` must be own or openmp, not '", pool, "'");
  }
  return {count == 0 ? default_thread_count() : static_cast<int>(count),
          pool == "own" ? Threads::Pool::Own : Threads::Pool::OpenMp};
}

void lead_team(Threads threads, const std::function<void(Team&)>& body) {
  if (is_openmp_lost || threads.count == 1) threads.pool = Threads::Pool::Own;
  const Lease lease(threads);
  if (threads.pool == Threads::Pool::OpenMp) return lead_openmp_threads(lease.crew(), body);
  body(lease.crew());
}

void run_in_parallel(const std::vector<std::function<void()>>& jobs, Threads threads) {
  std::vector<std::exception_ptr> errors(jobs.size());
  std::atomic<size_t> next = 0;
  // Each task is a turn at the queue, rather than one job of it.
  const auto take_next = [&](size_t, int64_t, int) {
    const size_t job = next++;
    try {
      jobs[job]();
    } catch (...) {
      errors[job] = std::current_exception();
    }
  };
  const int64_t turns = std::ssize(jobs);
  with_team(threads, [&](Team& team) { team.share_out({&turns, 1}, false, take_next); });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace fusewright::cpu
