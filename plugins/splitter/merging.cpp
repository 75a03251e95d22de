// The steps that weigh merges one at a time.
#include <bit>
#include <limits>
#include <queue>
#include <set>
#include <unordered_map>

#include "steps.hpp"

namespace splitter {
namespace {

// Merges up to this size compete by gain alone. Larger ones wait for the smaller, so that kernels
// grow by doubling and no node is priced more than a few times.
constexpr int64_t kSmallKernel = 32;
// A merge can make a refused one good, so refusals get another try in the next sweep.
constexpr int kMaxSweeps = 6;
// The most kernels that a set reaches beyond its first.
constexpr size_t kSetReach = 8;
// How many earlier readers of a value each reader is tried with.
constexpr size_t kSiblingReach = 3;

// Two kernels, named by a node of each, which stays right as they merge with others.
using Pair = std::pair<fw::Node, fw::Node>;

class PairQueue {
public:
  PairQueue(Partition& partition, const std::vector<Pair>& pairs)
      : partition_(partition), pairs_(pairs) {}

  // One sweep. A pair is priced when its turn comes, and again if its kernels have changed since.
  bool merge_best_first() {
    for (size_t i = 0; i < pairs_.size(); ++i) enqueue_unpriced(i);
    bool merged = false;
    while (!queue_.empty()) {
      const Entry entry = queue_.top();
      queue_.pop();
      if (!entry.parts[0]->alive() || !entry.parts[1]->alive()) {
        enqueue_unpriced(entry.pair);
      } else if (entry.verdict == nullptr) {
        enqueue_priced(entry);
      } else if (partition_.merge({entry.parts[0], entry.parts[1]}, *entry.verdict)) {
        merged = true;
      }
    }
    return merged;
  }

private:
  struct Entry {
    int size_class;
    double gain;
    size_t pair;
    std::array<Kernel*, 2> parts;
    const Verdict* verdict;

    bool operator<(const Entry& other) const {
      return std::tie(other.size_class, gain, other.pair) < std::tie(size_class, other.gain, pair);
    }
  };

  void enqueue_unpriced(size_t pair) {
    Kernel* first = partition_.kernel_of(pairs_[pair].first);
    Kernel* second = partition_.kernel_of(pairs_[pair].second);
    if (first == second || !seen_.insert(std::minmax(first->id, second->id)).second) return;
    const auto size = static_cast<uint64_t>((first->weight + second->weight - 1) / kSmallKernel);
    const auto size_class = static_cast<int>(std::bit_width(size));
    queue_.push({size_class, std::numeric_limits<double>::max(), pair, {first, second}, nullptr});
  }

  void enqueue_priced(Entry entry) {
    Verdict verdict = partition_.judge({entry.parts[0], entry.parts[1]});
    if (!verdict.decision) return;
    entry.gain = verdict.gain;
    entry.verdict = &verdicts_.emplace_back(std::move(verdict));
    queue_.push(entry);
  }

  Partition& partition_;
  const std::vector<Pair>& pairs_;
  std::priority_queue<Entry> queue_;
  std::deque<Verdict> verdicts_;
  std::set<std::pair<size_t, size_t>> seen_;
};

template <class ListPairs>
bool sweep_until_settled(Partition& partition, const ListPairs& list_pairs) {
  int sweeps = 0;
  while (sweeps < kMaxSweeps && PairQueue(partition, list_pairs()).merge_best_first()) ++sweeps;
  return sweeps > 0;
}

bool contains(const Kernels& kernels, const Kernel* kernel) {
  return std::ranges::find(kernels, kernel) != kernels.end();
}

// Proposes sets from the edges between kernels as they were at its creation.
class SetFinder {
public:
  explicit SetFinder(Partition& partition) {
    for (const Link& link : partition.links()) {
      Kernels& known = consumers_[partition.kernel_of(link.producer)];
      Kernel* consumer = partition.kernel_of(link.consumer);
      if (known.size() <= kSetReach && !contains(known, consumer)) known.push_back(consumer);
    }
  }

  std::vector<Kernels> sets_from(Kernel* first) {
    const Kernels& direct = consumers_[first];
    if (direct.size() > kSetReach) return {};
    const Kernels reached = reach(first);
    std::vector<Kernels> sets;
    for (Kernel* last : reached) {
      if (contains(direct, last) || (first->contracts && last->contracts))
        sets.push_back(leading_to({last}, reached));
    }
    // A value leaves memory only once all of its readers have joined.
    if (direct.size() > 1) sets.push_back(leading_to(direct, reached));
    std::erase_if(sets, [](const Kernels& set) { return set.size() < 3; });
    return sets;
  }

private:
  // `first`, and the nearest kernels after it, going through no other contraction.
  Kernels reach(Kernel* first) {
    Kernels reached{first};
    for (size_t i = 0; i < reached.size(); ++i) {
      if (i > 0 && reached[i]->contracts) continue;
      for (Kernel* next : consumers_[reached[i]]) {
        if (reached.size() <= kSetReach && !contains(reached, next)) reached.push_back(next);
      }
    }
    return reached;
  }

  Kernels leading_to(Kernels set, const Kernels& among) {
    for (size_t i = 0; i < set.size(); ++i) {
      for (Kernel* kernel : among) {
        if (contains(consumers_[kernel], set[i]) && !contains(set, kernel)) set.push_back(kernel);
      }
    }
    return set;
  }

  std::unordered_map<const Kernel*, Kernels> consumers_;
};

// For each large value, the nodes that read it, producers first.
std::vector<fw::Nodes> readers_of_large_values(const Partition& partition) {
  std::vector<fw::Nodes> readers;
  std::unordered_map<fw::Value, size_t> places;
  for (const fw::Node node : partition.nodes()) {
    for (size_t slot = 0; slot < node.input_count(); ++slot) {
      const fw::Value value = node.input(slot);
      if (value.use_count() < 2 || hinted_bytes(value) < kLargeValueBytes || is_constant(value))
        continue;
      const auto [place, is_new] = places.try_emplace(value, readers.size());
      if (is_new) readers.emplace_back();
      readers[place->second].push_back(node);
    }
  }
  return readers;
}

std::vector<Pair> sibling_pairs(const Partition& partition, const std::vector<fw::Nodes>& readers) {
  std::vector<Pair> pairs;
  for (const fw::Nodes& nodes : readers) {
    std::deque<fw::Node> recent;
    for (const fw::Node node : nodes) {
      const Kernel* kernel = partition.kernel_of(node);
      const auto is_same = [&](fw::Node other) { return partition.kernel_of(other) == kernel; };
      if (kernel->only_reshapes || std::ranges::any_of(recent, is_same)) continue;
      for (const fw::Node earlier : recent) pairs.emplace_back(earlier, node);
      recent.push_back(node);
      if (recent.size() > kSiblingReach) recent.pop_front();
    }
  }
  return pairs;
}

}  // namespace

bool merge_pairs(Partition& partition, Links which) {
  return sweep_until_settled(partition, [&] {
    const std::vector<Link>& links = partition.links();
    std::unordered_map<fw::Value, const Kernel*> sole_readers;
    for (const Link& link : links) {
      const Kernel* reader = partition.kernel_of(link.consumer);
      const auto known = sole_readers.try_emplace(link.value, reader).first;
      if (known->second != reader) known->second = nullptr;
    }
    std::vector<Pair> pairs;
    for (const Link& link : links) {
      // An attention mask in the first layer's kernel would spoil that kernel for a small gain.
      const bool waits = which == Links::Private && sole_readers[link.value] == nullptr &&
                         (hinted_elements(link.value) < hinted_elements(link.consumer.output()) ||
                          is_reshape(link.consumer));
      if (!waits) pairs.emplace_back(link.producer, link.consumer);
    }
    return pairs;
  });
}

bool merge_sets(Partition& partition) {
  SetFinder finder(partition);
  bool merged = false;
  for (Kernel* first : partition.kernels()) {
    if (!first->alive()) continue;
    for (const Kernels& set : finder.sets_from(first)) {
      if (std::ranges::all_of(set, &Kernel::alive) && partition.merge_if_faster(set)) merged = true;
    }
  }
  return merged;
}

bool merge_siblings(Partition& partition, fw::PassContext context) {
  const std::vector<fw::Nodes> readers = readers_of_large_values(partition);
  const auto list_pairs = [&] { return sibling_pairs(partition, readers); };
  const bool enabled = partition.options().siblings;
  const bool merged = enabled && sweep_until_settled(partition, list_pairs);
  for (const auto& [first, second] : list_pairs()) {
    const fw::Decision* refusal =
        partition.refusal({partition.kernel_of(first), partition.kernel_of(second)});
    if (enabled && refusal == nullptr) continue;
    context.remark(second,
                   fw::refuse("not fused with the ", first.op(), " that reads the same value: ",
                              enabled ? refusal->reason : "splitter.siblings is off"));
  }
  return merged;
}

}  // namespace splitter
