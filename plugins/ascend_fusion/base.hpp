// What the buffer-fusion passes share: how a node looks to a pattern, labels, and prices.
#pragma once

#include <fusewright/plugin.hpp>

namespace fusewright::ascend_fusion {

// The label of a node that a pattern has claimed, and that of the graph with the last id given.
constexpr const char* kFusionId = "fusion_id";
constexpr const char* kLastFusionId = "last_fusion_id";

// A node as one operator of the vendor's library. A Fused node looks like its chief member.
struct Operator {
  std::string name;
  // ELEMWISE, COMMREDUCE, SEGMENT, CONV or OPAQUE, unless the label `fusion_type` declares another.
  std::string fusion_type;
  // Single numbers are not operands: Max(x, 0) has one. Null for a constant inside a Fused node.
  Values operands{};
  bool commutes = false;
};

Operator describe(Node node);
int64_t total_uses(Node node);
// Not a constant, a host function, or labelled `skip`.
bool may_fuse(Node node);
bool is_claimed(Node node);
// Gives all the members the graph's next fusion id. The first is 1.
void claim(Graph graph, const Nodes& members);

// Like PassContext::price, for nodes that may be unexpanded. They come producers first.
Price price_expanded(PassContext context, const Nodes& nodes);

void make_operator_kernels(Graph graph, PassContext context);
void fuse_scopes(Graph graph, PassContext context);
void grow_groups(Graph graph, PassContext context);

}  // namespace fusewright::ascend_fusion
