#include "threads/team.hpp"

namespace fusewright::cpu {
namespace {

struct Range {
  int64_t first, count;
};

// Jobs with too few parts for everyone start at different seats, so that together they fill all.
Range share_of(size_t job, int64_t parts, int owner, int width) {
  const auto place = static_cast<int64_t>((owner + (parts < width ? job : 0)) % width);
  const int64_t first = parts * place / width;
  return {first, parts * (place + 1) / width - first};
}

// A helper rounds, and treats subnormal numbers, as its leader does. Otherwise a result would
// depend on who took the task.
class Rounding {
public:
  explicit Rounding(const femode_t& wanted) {
    fegetmode(&own_);
    fesetmode(&wanted);
  }
  Rounding(const Rounding&) = delete;
  Rounding& operator=(const Rounding&) = delete;
  ~Rounding() { fesetmode(&own_); }

private:
  femode_t own_{};
};

}  // namespace

void Team::lead(const Phase& phase) {
  int64_t tasks = 0;
  for (const int64_t parts : phase.parts) tasks += parts;
  const int width = tasks > 1 ? muster() : 1;
  if (width == 1) {
    for (size_t job = 0; job < phase.parts.size(); ++job) {
      for (int64_t part = 0; part < phase.parts[job]; ++part) phase.call(phase.task, job, part, 0);
    }
    return;
  }

  phase_ = phase;
  fegetmode(&rounding_);
  const int last_width = width_.load(std::memory_order_relaxed);
  width_.store(width, std::memory_order_relaxed);
  unfinished_.store(tasks, std::memory_order_relaxed);
  const uint32_t seen = finished_.value();
  for (int owner = 0; owner < width; ++owner) {
    Share& share = shares_[owner];
    share.tasks = 0;
    for (size_t job = 0; job < phase.parts.size(); ++job) {
      share.tasks += share_of(job, phase.parts[job], owner, width).count;
    }
    share.left.store(share.tasks, std::memory_order_release);
  }
  announced_.raise();
  if (width > last_width) widened_.raise();
  if (!take_tasks(0)) finished_.spin_then_sleep(seen);
}

void Team::help(int seat) {
  while (true) {
    const uint32_t announced = announced_.value();
    const uint32_t widened = widened_.value();
    if (is_dismissed_) return;
    const int width = width_;
    if (width > 0 && seat >= width) {
      widened_.sleep(widened);
      continue;
    }
    if (take_tasks(seat)) finished_.raise();
    announced_.spin_then_sleep(announced);
  }
}

void Team::dismiss() {
  is_dismissed_ = true;
  announced_.raise();
  widened_.raise();
}

bool Team::take_tasks(int seat) {
  const int width = width_;
  int64_t done = 0;
  for (int turn = 0; turn < width; ++turn) done += take_from((seat + turn) % width, seat);
  return done > 0 && unfinished_.fetch_sub(done) == done;
}

int64_t Team::take_from(int owner, int seat) {
  Share& share = shares_[owner];
  const auto claim = [&] { return share.left.fetch_sub(1, std::memory_order_acquire); };
  int64_t left = share.left.load(std::memory_order_relaxed) > 0 ? claim() : 0;
  if (left <= 0) return 0;

  const Rounding rounding(rounding_);
  const int width = width_.load(std::memory_order_relaxed);
  int64_t done = 0;
  int64_t passed = 0;
  for (size_t job = 0; left > 0; ++job) {
    const auto [first, count] = share_of(job, phase_.parts[job], owner, width);
    for (; share.tasks - left < passed + count; left = claim(), ++done) {
      const int64_t nth = share.tasks - left - passed;
      phase_.call(phase_.task, job, first + (phase_.is_reversed ? count - 1 - nth : nth), seat);
    }
    passed += count;
  }
  return done;
}

}  // namespace fusewright::cpu
