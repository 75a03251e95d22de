// ub_grow: merges neighbouring kernels, of any shape and use count, while their tiles fit the UB
// and global traffic falls. The merge that saves the most goes first.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "base.hpp"
#include "common/merge_test.hpp"

namespace fusewright::ascend_fusion {
namespace {

// Looking at every reader of a much-used value would take quadratic time.
constexpr size_t kMostNeighbours = 8;

class Grower {
public:
  Grower(Graph graph, PassContext context)
      : graph_(graph),
        context_(context),
        groups_(graph),
        max_nodes_(context.options().get_int("max_nodes")),
        max_slowdown_(context.options().get_float("max_slowdown")) {
    if (max_nodes_ < 1) fail("option 'max_nodes' must be 1 or more, not ", max_nodes_);
  }

  void run() {
    Nodes nodes = graph_.nodes();
    std::erase_if(nodes, [](Node node) { return !may_fuse(node) || is_claimed(node); });
    for (const Node node : nodes) {
      const Price price = price_expanded(context_, {node});
      const int64_t size = node.body() ? std::ssize(node.body().nodes()) : 1;
      if (price.possible) kernels_[node] = {price, size};
    }
    for (const Node node : nodes) propose_with_consumers(node);
    while (!queue_.empty()) apply(queue_.extract(queue_.begin()).mapped());

    std::vector<Nodes> grown;
    for (const Node node : nodes) {
      if (groups_.leader(node) == node && groups_.size(node) > 1)
        grown.push_back(groups_.members(node));
    }
    for (const Nodes& members : grown) graph_.fuse(members);
  }

private:
  struct Group {
    Price price;
    int64_t size = 0;
  };

  struct Merge {
    Nodes parts;
    Group result;
    int64_t saved = 0;
  };

  bool is_view(Node leader) const { return leader.op() == "Reshape" && groups_.size(leader) == 1; }

  static Nodes first_few(Nodes nodes) {
    nodes.resize(std::min(nodes.size(), kMostNeighbours));
    return nodes;
  }

  // Each consumer alone, and all together: a value leaves global memory only with its last reader.
  void propose_with_consumers(Node producer) {
    if (!kernels_.contains(producer)) return;
    Nodes all{producer};
    for (const Node consumer : first_few(groups_.consumers(producer))) {
      if (std::ranges::count(all, consumer) == 0) all.push_back(consumer);
      if (!is_view(consumer)) {
        propose({producer, consumer});
        continue;
      }
      for (const Node reader : first_few(groups_.consumers(consumer))) {
        propose({producer, consumer, reader});
        if (std::ranges::count(all, reader) == 0) all.push_back(reader);
      }
    }
    if (groups_.consumers(producer).size() > 1) propose(all);
  }

  void propose_around(Node leader) {
    propose_with_consumers(leader);
    for (const Node producer : first_few(groups_.producers(leader))) {
      propose_with_consumers(producer);
      if (!is_view(producer)) continue;
      for (const Node behind : groups_.producers(producer)) propose({behind, producer, leader});
    }
  }

  // The number of nodes in the parts; or -1 if one of them is no longer, or never was, a kernel.
  int64_t size_of(const Nodes& parts) const {
    int64_t size = 0;
    for (const Node part : parts) {
      if (!kernels_.contains(part)) return -1;
      size += kernels_.at(part).size;
    }
    return size;
  }

  void propose(const Nodes& parts) {
    const int64_t size = size_of(parts);
    if (size < 0 || !merge_test::is_legal(groups_, parts, size, {"ub_grow", max_nodes_})) return;
    Nodes members;
    int64_t bytes = 0;
    double seconds = 0;
    for (const Node part : parts) {
      for (const Node member : groups_.members(part)) members.push_back(member);
      bytes += kernels_.at(part).price.global_bytes;
      seconds += kernels_.at(part).price.seconds;
    }
    std::ranges::sort(members, {}, [this](Node node) { return order_.at(node); });
    const Price price = price_expanded(context_, members);
    Decision decision = merge_test::is_possible(price);
    if (decision && price.global_bytes >= bytes)
      decision =
          refuse("global traffic would go from ", bytes, " to ", price.global_bytes, " bytes");
    if (decision) decision = merge_test::is_faster(price, seconds, max_slowdown_ - 1);
    if (!decision) return context_.remark(parts.back(), decision);
    const int64_t saved = bytes - price.global_bytes;
    queue_.emplace(saved, Merge{parts, {price, size}, saved});
  }

  void apply(const Merge& merge) {
    // A part that has grown since then has been proposed afresh.
    if (size_of(merge.parts) != merge.result.size || !groups_.merge(merge.parts)) return;
    for (const Node part : merge.parts) kernels_.erase(part);
    const Node leader = groups_.leader(merge.parts[0]);
    kernels_[leader] = merge.result;
    context_.remark(merge.parts.back(), allow("kept ", merge.saved, " bytes out of global memory"));
    propose_around(leader);
  }

  static std::unordered_map<Node, size_t> number_nodes(Graph graph) {
    std::unordered_map<Node, size_t> order;
    for (const Node node : graph.nodes()) order.emplace(node, order.size());
    return order;
  }

  Graph graph_;
  PassContext context_;
  Groups groups_;
  int64_t max_nodes_;
  double max_slowdown_;
  std::unordered_map<Node, size_t> order_ = number_nodes(graph_);
  std::unordered_map<Node, Group> kernels_;  // By leader.
  std::multimap<int64_t, Merge, std::greater<>> queue_;
};

}  // namespace

void grow_groups(Graph graph, PassContext context) { Grower(graph, context).run(); }

}  // namespace fusewright::ascend_fusion
