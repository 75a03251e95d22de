// Shares the tasks of one phase after another among threads.
//
// The thread that asked for the work leads: it announces a phase, takes tasks itself, and goes on
// when all tasks are done. Helpers come and go as they like, and one that the system has put aside
// holds nothing up unless it is inside a task.
//
// Each thread has a seat, and each seat a share of every job. Of a job of 6 parts, seat 0 of 2
// starts on 0, 1, 2 and seat 1 on 3, 4, 5, whose data its caches may still hold from the phase
// before. Whoever runs out takes what is left of the others' shares.
#pragma once

#include <atomic>
#include <cfenv>
#include <span>
#include <vector>

#include "threads/signal.hpp"

namespace fusewright::cpu {

class Team {
public:
  explicit Team(int seats) : shares_(seats) {}
  virtual ~Team() = default;

  int seats() const { return static_cast<int>(shares_.size()); }

  // Calls task(job, part, seat) once for each part below parts[job], and returns when all are
  // done. No two tasks run in one seat at a time, and the leader's is 0. A task must not throw.
  // With `is_reversed`, each share goes from its last part to its first.
  template <class Task>
  void share_out(std::span<const int64_t> parts, bool is_reversed, const Task& task) {
    lead({parts, is_reversed, &task, [](const void* erased, size_t job, int64_t part, int seat) {
            (*static_cast<const Task*>(erased))(job, part, seat);
          }});
  }

  // What a helper does until the team is dismissed.
  void help(int seat);
  void dismiss();
  // Undoes that, once all helpers have left.
  void recall() { is_dismissed_ = false; }

protected:
  // How many seats the next phase is cut for. It is asked by the leader.
  virtual int muster() { return seats(); }

private:
  struct Phase {
    std::span<const int64_t> parts;
    bool is_reversed = false;
    const void* task = nullptr;
    void (*call)(const void* task, size_t job, int64_t part, int seat) = nullptr;
  };
  struct alignas(128) Share {
    // Whoever lowers it from above 0 has a task. The phase cannot end before that is done, so only
    // then may a helper read `tasks`, `phase_` and `rounding_`.
    std::atomic<int64_t> left = 0;
    int64_t tasks = 0;
  };

  void lead(const Phase& phase);
  // Whether the tasks that it took were the last to be done.
  bool take_tasks(int seat);
  int64_t take_from(int owner, int seat);

  std::vector<Share> shares_;
  Phase phase_;
  femode_t rounding_{};
  std::atomic<int> width_ = 0;
  std::atomic<bool> is_dismissed_ = false;
  alignas(128) std::atomic<int64_t> unfinished_ = 0;
  Signal announced_;
  Signal widened_;
  Signal finished_;
};

}  // namespace fusewright::cpu
