// The rewrite that both passes share: a sum becomes Accumulate(Clean, x).
#pragma once

#include <fusewright/plugin.hpp>

namespace atomic_clean {

namespace fw = fusewright;

// The Fused nodes that passes may change.
fw::Nodes kernels_of(fw::Graph graph);
// The nodes of a body, without its Constants.
fw::Nodes work_of(fw::Graph body);

// Reduce or Scatter of the kind `sum`.
bool is_sum(fw::Node node);
bool is_read_in_its_graph(fw::Node node);

class Accumulators {
public:
  Accumulators(fw::Graph graph, fw::PassContext context);

  // Rewrites those of `sums`, nodes of the kernel's body, that qualify, and remarks on the others.
  // The kernel may be replaced.
  void rewrite(fw::Node kernel, const fw::Nodes& sums);
  // Gives the Cleans that stand outside their kernels, old and new, one launch together.
  void share_launch();

private:
  fw::Decision qualifies(fw::Node sum, const fw::Price& kernel) const;
  void move_cleans_out(fw::Node kernel);

  fw::Graph graph_;
  fw::PassContext context_;
  fw::Nodes outside_cleans_;
};

}  // namespace atomic_clean
