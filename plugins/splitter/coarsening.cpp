// A price costs as much as its kernel is large, so growing kernels one priced node at a time would
// be quadratic. These two steps do most of the merging with one price for many nodes.
#include <numeric>
#include <ranges>
#include <span>
#include <unordered_map>

#include "steps.hpp"

namespace splitter {
namespace {

// Up to this many nodes, weighing each merge on its own is affordable.
constexpr int64_t kSmallRegion = 64;
// Well under a kernel's size, so that the scraps between two full trees can still join one.
constexpr int64_t kMaxTreeNodes = 32;
// The readers of a value with more uses than this make a region, though none reads another.
constexpr size_t kManyUses = 16;
// What one more operand costs a kernel, whatever its size.
constexpr int64_t kBytesPerOperand = 1024;

// A node, and producers that no other node reads.
struct SingleUseTree {
  Kernels parts;
  int64_t weight = 0;
  bool only_views = true;
  int64_t elements = -1;  // Of the one element-wise loop that it is, if it is one.
};

int64_t loop_elements(fw::Node node) {
  if (node.op_class() == fw::OpClass::Elementwise || is_reshape(node))
    return hinted_elements(node.output());
  return node.op() == "Reduce" ? hinted_elements(node.input(0)) : -1;
}

class TreeMerger {
public:
  explicit TreeMerger(Partition& partition) : partition_(partition) {
    for (const fw::Node node : partition.nodes()) {
      if (!is_view(node)) continue;
      const auto source = node.input(0).producer();
      views_constant_[node] = source && (is_constant(*source) || views_constant_.get(*source) != 0);
    }
  }

  void run() {
    for (const fw::Node node : partition_.nodes() | std::views::reverse) {
      // A contraction comes with the widening of its operands.
      if (const fw::Node last = partition_.kernel_of(node)->nodes.back(); last != node) {
        SingleUseTree* owner = owners_.get(last);
        owners_[node] = owner;
        owner->weight += weight_of(node);
        continue;
      }
      SingleUseTree* tree = sole_reader(node);
      if (tree == nullptr || !belongs(node, *tree)) {
        tree = &trees_.emplace_back();
        tree->elements = loop_elements(node);
      }
      tree->parts.push_back(partition_.kernel_of(node));
      tree->weight += weight_of(node);
      tree->only_views &= is_view(node);
      owners_[node] = tree;
    }
    for (const SingleUseTree& tree : trees_ | std::views::reverse) {
      if (tree.parts.size() < 2) continue;
      const Verdict verdict = partition_.judge_legality(tree.parts);
      if (verdict.decision) partition_.merge(tree.parts, verdict);
    }
    for (const fw::Node node : partition_.nodes()) {
      if (node.op() == "Sort") merge_selection(node);
    }
  }

private:
  static bool slices_a_sort(fw::Node node) {
    return node.op() == "Slice" && node.input(0).producer("Sort");
  }

  // A backend need not sort what it can see that nobody reads.
  void merge_selection(fw::Node sort) {
    Kernels parts{partition_.kernel_of(sort)};
    for (const fw::Value result : sort.outputs()) {
      for (const fw::Use& use : result.uses()) {
        Kernel* reader = use.node ? partition_.kernel_of(use.node) : nullptr;
        if (reader == nullptr || !slices_a_sort(use.node)) return;
        parts.push_back(reader);
      }
    }
    if (parts.size() > 1) partition_.merge_if_faster(parts);
  }

  SingleUseTree* sole_reader(fw::Node node) const {
    if (node.output_count() != 1) return nullptr;
    SingleUseTree* reader = nullptr;
    for (const fw::Use& use : node.output().uses()) {
      if (!use.node && node.op_class() == fw::OpClass::Elementwise) continue;
      SingleUseTree* tree = use.node ? owners_.get(use.node) : nullptr;
      if (tree == nullptr || (reader != nullptr && reader != tree)) return nullptr;
      reader = tree;
    }
    return reader;
  }

  bool belongs(fw::Node node, const SingleUseTree& tree) const {
    if (tree.parts.front()->region != partition_.kernel_of(node)->region) return false;
    if (tree.weight + weight_of(node) > std::min(kMaxTreeNodes, partition_.options().max_nodes))
      return false;
    if (slices_a_sort(node)) return false;
    if (is_reshape(node) || views_constant_.get(node) != 0) return true;
    if (is_view(node)) return tree.only_views || (node.op() == "Broadcast" && tree.elements >= 0);
    if (node.op_class() != fw::OpClass::Elementwise) return false;
    const auto in_step = [&](const fw::Use& use) {
      return !use.node || loop_elements(use.node) == tree.elements;
    };
    return hinted_elements(node.output()) == tree.elements &&
           std::ranges::all_of(node.output().uses(), in_step);
  }

  Partition& partition_;
  NodeTable<char> views_constant_;
  NodeTable<SingleUseTree*> owners_;
  std::deque<SingleUseTree> trees_;
};

// The kernels in an order with producers first, and the links between them by position.
class ContractionFreeRegions {
public:
  explicit ContractionFreeRegions(Partition& partition)
      : partition_(partition), kernels_(partition.kernels()) {
    NodeTable<size_t> places;
    for (size_t i = 0; i < kernels_.size(); ++i) places[kernels_[i]->nodes.back()] = i;
    const auto place = [&](fw::Node node) {
      return places[partition.kernel_of(node)->nodes.back()];
    };
    edges_.resize(kernels_.size());
    for (const Link& link : partition.links())
      edges_[place(link.consumer)].push_back({place(link.producer), hinted_bytes(link.value)});
    slots_.assign(kernels_.size(), kAbsent);
    if (partition.options().siblings) link_siblings();
  }

  void run() {
    // Between two kernels of one stage there is no contraction.
    std::vector<size_t> stages(kernels_.size());
    std::map<size_t, Places> by_stage;
    for (size_t i = 0; i < kernels_.size(); ++i) {
      for (const Edge& edge : edges_[i]) {
        if (edge.bytes == kSibling) continue;
        const size_t step = kernels_[edge.producer]->contracts ? 1 : 0;
        stages[i] = std::max(stages[i], stages[edge.producer] + step);
      }
      if (!kernels_[i]->contracts && !kernels_[i]->opaque) by_stage[stages[i]].push_back(i);
    }
    for (const Places& stage : by_stage | std::views::values) {
      for (const Places& region : connected_parts(stage)) {
        if (weight(region) > kSmallRegion) merge_pieces(region);
      }
    }
  }

private:
  using Places = std::vector<size_t>;
  struct Edge {
    size_t producer;
    int64_t bytes;  // Or kSibling: it is no producer, but the previous reader of an operand.
  };
  static constexpr int64_t kSibling = -1;
  static constexpr size_t kAbsent = SIZE_MAX;

  void link_siblings() {
    std::unordered_map<fw::Value, size_t> last_readers;
    for (size_t i = 0; i < kernels_.size(); ++i) {
      for (const fw::Node node : kernels_[i]->nodes) {
        for (size_t slot = 0; slot < node.input_count(); ++slot) {
          const fw::Value operand = node.input(slot);
          if (operand.use_count() <= kManyUses || is_constant(operand)) continue;
          size_t& last = last_readers.try_emplace(operand, i).first->second;
          if (last != i) edges_[i].push_back({std::exchange(last, i), kSibling});
        }
      }
    }
  }

  int64_t weight(std::span<const size_t> places) const {
    int64_t total = 0;
    for (const size_t place : places) total += kernels_[place]->weight;
    return total;
  }

  // Calls visit(producer, consumer, bytes) with positions in `places`, for each link among them.
  template <class Visit>
  void for_each_edge(std::span<const size_t> places, const Visit& visit) {
    for (size_t i = 0; i < places.size(); ++i) slots_[places[i]] = i;
    for (size_t i = 0; i < places.size(); ++i) {
      for (const Edge& edge : edges_[places[i]]) {
        if (slots_[edge.producer] != kAbsent) visit(slots_[edge.producer], i, edge.bytes);
      }
    }
    for (const size_t place : places) slots_[place] = kAbsent;
  }

  std::vector<Places> connected_parts(std::span<const size_t> places) {
    std::vector<size_t> parents(places.size());
    std::iota(parents.begin(), parents.end(), 0);
    const auto root = [&](size_t i) {
      while (parents[i] != i) i = parents[i] = parents[parents[i]];
      return i;
    };
    for_each_edge(places, [&](size_t producer, size_t consumer, int64_t) {
      const size_t joined = root(producer);
      parents[root(consumer)] = joined;
    });
    std::vector<Places> parts(places.size());
    for (size_t i = 0; i < places.size(); ++i) parts[root(i)].push_back(places[i]);
    std::erase_if(parts, [](const Places& part) { return part.size() < 2; });
    return parts;
  }

  // Pieces of at most `limit` nodes. Each ends where the fewest bytes cross, so a stack of equal
  // blocks gives equal pieces, which compile once.
  std::vector<std::span<const size_t>> cut(std::span<const size_t> places, int64_t limit) {
    std::vector<size_t> last_readers(places.size());
    std::vector<double> sizes(places.size());
    for_each_edge(places, [&](size_t producer, size_t consumer, int64_t bytes) {
      if (bytes == kSibling) return;
      last_readers[producer] = consumer;
      sizes[producer] = static_cast<double>(bytes + kBytesPerOperand);
    });
    std::vector<double> crossing(places.size() + 1);  // Just before each position.
    for (size_t i = 0; i < places.size(); ++i) {
      crossing[i + 1] += sizes[i];
      crossing[last_readers[i] + 1] -= sizes[i];
    }
    std::partial_sum(crossing.begin(), crossing.end(), crossing.begin());

    std::vector<std::span<const size_t>> pieces;
    for (size_t begin = 0; begin < places.size();) {
      size_t end = begin + 1;
      int64_t taken = 0;
      int64_t taken_at_end = 0;
      for (size_t next = begin; next < places.size(); ++next) {
        taken += kernels_[places[next]]->weight;
        if (taken > limit) break;
        if (2 * taken_at_end >= limit && crossing[next + 1] > crossing[end]) continue;
        end = next + 1;
        taken_at_end = taken;
      }
      pieces.push_back(places.subspan(begin, end - begin));
      begin = end;
    }
    return pieces;
  }

  // A piece that is refused is cut again, until it is small enough for the steps that follow.
  void merge_pieces(const Places& region) {
    std::vector<std::pair<Places, int64_t>> work{{region, partition_.options().max_nodes}};
    while (!work.empty()) {
      const auto [places, limit] = std::move(work.back());
      work.pop_back();
      for (const std::span<const size_t> piece : cut(places, limit)) {
        for (Places& part : connected_parts(piece)) {
          Kernels members;
          for (const size_t place : part) members.push_back(kernels_[place]);
          const int64_t size = weight(part);
          if (!partition_.merge_if_faster(members) && 2 * size > kSmallRegion)
            work.emplace_back(std::move(part), size / 2);
        }
      }
    }
  }

  Partition& partition_;
  Kernels kernels_;
  std::vector<std::vector<Edge>> edges_;
  std::vector<size_t> slots_;
};

}  // namespace

void merge_single_use_trees(Partition& partition) { TreeMerger(partition).run(); }

void merge_contraction_free_regions(Partition& partition) {
  ContractionFreeRegions(partition).run();
}

}  // namespace splitter
