// parallel_fusion: kernels at the same depth of the graph cannot depend on each other, so small
// ones can share a launch.
#include <map>

#include "nodes.hpp"
#include "passes.hpp"

namespace splitter {
namespace {

struct SmallKernel {
  fw::Node node;
  double seconds;
  int64_t weight;
};

class Packer {
public:
  Packer(fw::Graph graph, fw::PassContext context)
      : graph_(graph),
        context_(context),
        groups_(graph),
        max_kernels_(positive_option(context, "max_kernels")),
        max_nodes_(positive_option(context, "max_nodes")),
        small_seconds_(static_cast<double>(positive_option(context, "small_launches")) *
                       context.target().launch_seconds) {}

  void run() {
    for (const auto& [depth, peers] : kernels_by_depth()) {
      if (peers.size() > 1) pack(peers);
    }
    for (const fw::Nodes& launch : launches_) graph_.fuse(launch);
  }

private:
  std::map<int, fw::Nodes> kernels_by_depth() const {
    std::map<int, fw::Nodes> by_depth;
    NodeTable<int> depths;
    for (const fw::Node node : graph_.nodes()) {
      int depth = 0;
      for (const fw::Value operand : node.inputs()) {
        if (const auto producer = operand.producer())
          depth = std::max(depth, depths.get(*producer));
      }
      depths[node] = is_constant(node) || is_reshape(node) ? depth : depth + 1;
      if (node.body() && !is_pinned(node)) by_depth[depth].push_back(node);
    }
    return by_depth;
  }

  fw::Decision can_share(const fw::Price& price) const {
    if (!price.possible) return fw::refuse("the backend declines it: ", price.possible.reason);
    if (price.barrier) return fw::refuse("its barrier needs all the cores");
    if (price.seconds <= small_seconds_) return fw::allow();
    return fw::refuse("at ", microseconds(price.seconds),
                      " it is over parallel_fusion.small_launches");
  }

  void pack(const fw::Nodes& peers) {
    std::vector<SmallKernel> batch;
    int64_t batch_weight = 0;
    for (const fw::Node node : peers) {
      const fw::Price price = context_.price({node});
      if (const fw::Decision decision = can_share(price); !decision) {
        context_.remark(node, fw::refuse("keeps its own launch: ", decision.reason));
        continue;
      }
      int64_t weight = 0;
      for (const fw::Node inner : node.body().nodes())
        weight += is_constant(inner) ? 0 : weight_of(inner);
      const bool is_full = std::ssize(batch) == max_kernels_;
      if (!batch.empty() && (is_full || batch_weight + weight > max_nodes_)) {
        context_.remark(node, fw::refuse("starts a new launch: the last is at parallel_fusion.",
                                         is_full ? "max_kernels" : "max_nodes"));
        close(std::exchange(batch, {}));
        batch_weight = 0;
      }
      batch.push_back({node, price.seconds, weight});
      batch_weight += weight;
    }
    close(batch);
  }

  void close(const std::vector<SmallKernel>& batch) {
    if (batch.size() < 2) return;
    fw::Nodes nodes;
    double apart = 0;
    int64_t weight = 0;
    for (const SmallKernel& kernel : batch) {
      nodes.push_back(kernel.node);
      apart += kernel.seconds;
      weight += kernel.weight;
    }
    fw::Decision decision = try_merge(nodes, weight, apart);
    decision.reason = fw::text(nodes.size(), " independent kernels ",
                               decision ? "" : "stay apart: ", decision.reason);
    context_.remark(nodes.front(), decision);
    if (decision) launches_.push_back(nodes);
  }

  fw::Decision try_merge(const fw::Nodes& nodes, int64_t weight, double apart) {
    fw::Decision legal =
        merge_test::is_legal(groups_, nodes, weight, {"parallel_fusion", max_nodes_});
    if (!legal) return legal;
    const fw::Price price = context_.price(nodes);
    if (price.barrier) return fw::refuse("together they need a barrier");
    if (fw::Decision faster = merge_test::is_faster(price, apart); !faster) return faster;
    groups_.merge(nodes);
    return fw::allow("share a launch, which saves ", microseconds(apart - price.seconds));
  }

  fw::Graph graph_;
  fw::PassContext context_;
  fw::Groups groups_;
  int64_t max_kernels_;
  int64_t max_nodes_;
  double small_seconds_;
  std::vector<fw::Nodes> launches_;
};

}  // namespace

void pack_independent_kernels(fw::Graph graph, fw::PassContext context) {
  Packer(graph, context).run();
}

}  // namespace splitter
