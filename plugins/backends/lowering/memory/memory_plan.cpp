#include "lowering/memory/memory_plan.hpp"

#include <algorithm>
#include <fusewright/types.hpp>
#include <map>
#include <set>
#include <tuple>

#include "lowering/ir/affine_expr.hpp"

namespace fusewright::lowering {
namespace {

constexpr int64_t max_bytes = int64_t{1} << 60;

// Best fit, with neighbouring gaps joined.
class Gaps {
public:
  int64_t take(int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      if (bytes > max_bytes - top_) fail("the intermediate values need more memory than exists");
      top_ += bytes;
      return top_ - bytes;
    }
    const auto [size, start] = *fit;
    remove(start);
    if (size > bytes) add(start + bytes, size - bytes);
    return start;
  }

  void give_back(int64_t start, int64_t bytes) {
    if (by_start_.contains(start + bytes)) bytes += remove(start + bytes);
    if (auto before = by_start_.lower_bound(start); before != by_start_.begin()) {
      --before;
      if (before->first + before->second == start) {
        start = before->first;
        bytes += remove(start);
      }
    }
    if (start + bytes == top_) {
      top_ = start;
    } else {
      add(start, bytes);
    }
  }

  int64_t top() const { return top_; }

private:
  void add(int64_t start, int64_t bytes) {
    by_start_[start] = bytes;
    by_size_.emplace(bytes, start);
  }
  int64_t remove(int64_t start) {
    const int64_t bytes = by_start_.extract(start).mapped();
    by_size_.erase({bytes, start});
    return bytes;
  }

  std::map<int64_t, int64_t> by_start_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t top_ = 0;
};

}  // namespace

MemoryPlan plan_memory(const std::vector<Lifetime>& lifetimes, int64_t alignment) {
  // The step, whether the buffer ends there, and the buffer: within a step, starts come first.
  std::vector<std::tuple<int64_t, bool, size_t>> events;
  for (size_t buffer = 0; buffer < lifetimes.size(); ++buffer) {
    events.emplace_back(lifetimes[buffer].first, false, buffer);
    events.emplace_back(lifetimes[buffer].last, true, buffer);
  }
  std::ranges::sort(events);
  MemoryPlan plan{std::vector<int64_t>(lifetimes.size())};
  Gaps gaps;
  for (const auto& [step, ends, buffer] : events) {
    const int64_t bytes = round_up(std::max<int64_t>(lifetimes[buffer].bytes, 1), alignment);
    if (ends) {
      gaps.give_back(plan.offsets[buffer], bytes);
    } else {
      plan.offsets[buffer] = gaps.take(bytes);
      plan.bytes = std::max(plan.bytes, gaps.top());
    }
  }
  return plan;
}

}  // namespace fusewright::lowering
