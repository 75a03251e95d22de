#include "lowering/memory/memory_plan.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace fusewright::lowering {
namespace {

constexpr int64_t max_bytes = int64_t{1} << 60;

void check_fits(int64_t start, int64_t bytes) {
  if (bytes > max_bytes - start) fail("the intermediate values need more memory than exists");
}

// Best fit, with neighbouring gaps joined.
class Gaps {
public:
  int64_t take(int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      check_fits(top_, bytes);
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

MemoryPlan::MemoryPlan(const std::vector<Lifetime>& lifetimes, int64_t alignment)
    : alignment_(alignment) {
  Ints sizes;
  // The step, whether the buffer ends there, and the buffer: within a step, starts come first.
  std::vector<std::tuple<int64_t, bool, size_t>> events;
  for (size_t buffer = 0; buffer < lifetimes.size(); ++buffer) {
    blocks_.push_back({buffer, lifetimes[buffer].bytes});
    // Only the order comes of this, so a size may be cut to what cannot overflow.
    sizes.push_back(round_up(
        std::clamp<int64_t>(typical(lifetimes[buffer].bytes), 1, int64_t{1} << 40), alignment));
    events.emplace_back(lifetimes[buffer].first, false, buffer);
    events.emplace_back(lifetimes[buffer].last, true, buffer);
  }
  std::ranges::sort(events);
  Ints offsets(lifetimes.size());
  Gaps gaps;
  std::map<int64_t, size_t> alive;  // By offset.
  for (const auto& [step, ends, buffer] : events) {
    if (ends) {
      gaps.give_back(offsets[buffer], sizes[buffer]);
      alive.erase(offsets[buffer]);
      continue;
    }
    offsets[buffer] = gaps.take(sizes[buffer]);
    // Its neighbours are enough, since they are already kept apart from theirs.
    const auto place = alive.emplace(offsets[buffer], buffer).first;
    if (place != alive.begin()) blocks_[std::prev(place)->second].above.push_back(buffer);
    if (std::next(place) != alive.end()) blocks_[buffer].above.push_back(std::next(place)->second);
  }
  std::ranges::stable_sort(blocks_, {}, [&](const Block& block) { return offsets[block.buffer]; });
}

template <class Size>
int64_t MemoryPlan::stack(std::span<int64_t> offsets, const Size& size) const {
  std::ranges::fill(offsets, 0);
  int64_t top = 0;
  for (const Block& block : blocks_) {
    const int64_t bytes = std::max<int64_t>(size(block.bytes), 1);
    check_fits(offsets[block.buffer], bytes);
    const int64_t end = offsets[block.buffer] + round_up(bytes, alignment_);
    for (const size_t buffer : block.above) offsets[buffer] = std::max(offsets[buffer], end);
    top = std::max(top, end);
  }
  return top;
}

int64_t MemoryPlan::lay_out(std::span<const int64_t> symbols, std::span<int64_t> offsets) const {
  return stack(offsets, [symbols](Extent bytes) { return bytes.at(symbols); });
}

int64_t MemoryPlan::hinted_bytes() const {
  Ints offsets(size());
  return stack(offsets, [](Extent bytes) { return bytes.hint(); });
}

}  // namespace fusewright::lowering
