// ub_pattern_fusion: the nodes that share a fusion id become one Fused node.
#include <algorithm>
#include <map>

#include "base.hpp"

namespace fusewright::ascend_fusion {
namespace {

// `groups` has the scopes accepted so far, since two that are each fine may form a cycle together.
Decision accept_scope(const Nodes& members, Groups& groups, PassContext context) {
  if (members.size() < 2) return refuse("the scope has only one member");
  if (!std::ranges::all_of(members, may_fuse)) return refuse("a member may not be fused");
  if (!groups.can_merge(members)) return refuse("fusing the scope would make a cycle");
  const Price price = price_expanded(context, members);
  if (!price.possible) return price.possible;
  groups.merge(members);
  return allow("fused a scope of ", members.size());
}

}  // namespace

void fuse_scopes(Graph graph, PassContext context) {
  std::map<int64_t, Nodes> scopes;
  for (const Node node : graph.nodes()) {
    if (!is_claimed(node)) continue;
    scopes[node.labels().get_int(kFusionId)].push_back(node);
    node.labels().erase(kFusionId);
  }
  graph.labels().erase(kLastFusionId);

  Groups groups(graph);
  std::vector<Nodes> accepted;
  for (const auto& [id, members] : scopes) {
    const Decision decision = accept_scope(members, groups, context);
    context.remark(members.back(), decision);
    if (decision) accepted.push_back(members);
  }
  for (const Nodes& members : accepted) {
    std::string name = "FusionOp";
    for (const Node member : members) name += '_' + describe(member).name;
    graph.fuse(members).labels().set("name", name);
  }
}

}  // namespace fusewright::ascend_fusion
