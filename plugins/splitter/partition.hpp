// The kernels that the splitter has formed so far, and the one judge of every merge.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "price_memo.hpp"

namespace splitter {

struct Options {
  bool stitch = true;
  bool recompute = true;
  bool siblings = true;
  int64_t max_nodes = 0;
};

// A kernel never changes: a merge retires its parts and makes a new one. So what is known about a
// pair of kernels holds for as long as both are alive.
struct Kernel {
  size_t id = 0;
  fw::Nodes nodes;  // Empty once retired.
  int region = 0;
  int64_t weight = 0;
  bool contracts = false;
  bool opaque = false;
  bool only_reshapes = true;
  std::optional<fw::Price> price;

  bool alive() const { return !nodes.empty(); }
};

using Kernels = std::vector<Kernel*>;

// A value that one node of a region makes and another reads.
struct Link {
  fw::Value value;
  fw::Node producer;
  fw::Node consumer;
};

struct Verdict {
  fw::Decision decision;
  fw::Price price{};  // Of the merged kernel.
  double gain = 0;    // In seconds.
};

class Partition {
public:
  // Each node of a region starts as a kernel of its own.
  Partition(fw::Graph graph, const Regions& regions, const Options& options,
            fw::PassContext context);

  const Options& options() const { return options_; }
  // The nodes of all regions, producers first.
  const fw::Nodes& nodes() const { return nodes_; }
  size_t position(fw::Node node) const { return positions_.get(node); }
  // Null for a node outside the regions.
  Kernel* kernel_of(fw::Node node) const { return owners_.get(node); }
  Kernels kernels();
  // The links that still join two kernels, in the order of their consumers.
  const std::vector<Link>& links();
  const fw::Price& price(Kernel* kernel);

  // Whether one kernel in place of `parts` is legal, and faster.
  Verdict judge(const Kernels& parts);
  // Like judge, for parts that are known to belong together: they are not priced one by one.
  Verdict judge_legality(const Kernels& parts);
  // Why these very kernels were refused before, or null.
  const fw::Decision* refusal(const Kernels& parts) const;
  // False if other merges since the verdict have made this one a cycle.
  bool merge(const Kernels& parts, const Verdict& verdict);
  bool merge_if_faster(const Kernels& parts);

  // For edits to the graph: gives a kernel other nodes, or none. Call reread() after the last edit.
  void replace(Kernel* kernel, fw::Nodes nodes);
  void reread();

private:
  Kernel* add_kernel(fw::Nodes nodes, int region);
  fw::Nodes nodes_of(const Kernels& parts) const;
  fw::Decision check_structure(const Kernels& parts) const;
  fw::Decision check_barrier(const Kernels& parts, const fw::Price& merged);
  Verdict weigh(const Kernels& parts);

  fw::Graph graph_;
  Options options_;
  PriceMemo prices_;
  std::optional<fw::Groups> groups_;
  fw::Nodes nodes_;
  NodeTable<size_t> positions_;
  NodeTable<Kernel*> owners_;
  std::deque<Kernel> kernels_;
  std::vector<Link> links_;
  std::map<std::vector<size_t>, fw::Decision> refusals_;
};

}  // namespace splitter
