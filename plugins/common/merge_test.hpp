// The test of a merge, which all passes that fuse kernels share. Each has its own search for
// candidates, and may add conditions. Ask in this order, since only the last two need a price.
#pragma once

#include <algorithm>
#include <fusewright/plugin.hpp>

namespace fusewright::merge_test {

inline std::string microseconds(double seconds) {
  constexpr double kNanosecondsPerSecond = 1e9;
  const auto nanoseconds = static_cast<int64_t>(std::min(seconds, 1e6) * kNanosecondsPerSecond);
  return text(static_cast<double>(nanoseconds) / 1000, " us");
}

// A pass's option `max_nodes`.
struct SizeLimit {
  const char* pass;
  int64_t max_nodes;
};

// `parts` has a node of each group that is to merge, and `nodes` is how many they count as in all.
inline Decision is_legal(const Groups& groups, const Nodes& parts, int64_t nodes, SizeLimit limit) {
  if (nodes > limit.max_nodes)
    return refuse("the kernel would have ", nodes, " nodes, over ", limit.pass, ".max_nodes");
  if (!groups.can_merge(parts)) return refuse("a path through another kernel would make a cycle");
  return allow();
}

inline Decision is_possible(const Price& merged) {
  return merged.possible ? allow() : refuse("the backend declines: ", merged.possible.reason);
}

// `slack` is the share by which the merged kernel may be slower, where it gains something else.
inline Decision is_faster(const Price& merged, double seconds_apart,
                          std::optional<double> slack = {}) {
  if (!merged.possible) return is_possible(merged);
  const double gain = seconds_apart - merged.seconds;
  if (slack ? gain >= -*slack * seconds_apart : gain > 0) return allow();
  return refuse("one kernel would take ", microseconds(merged.seconds), ", against ",
                microseconds(seconds_apart), " apart");
}

}  // namespace fusewright::merge_test
