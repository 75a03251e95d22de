// operator_kernels: each operator of the model becomes one kernel, as in a vendor's library.
#include <algorithm>
#include <map>

#include "base.hpp"

namespace fusewright::ascend_fusion {

void make_operator_kernels(Graph graph, PassContext context) {
  // An importer may have made several nodes of one operator. They share its name as their source.
  std::vector<Nodes> operators;
  std::map<std::string, size_t> by_source;
  for (const Node node : graph.nodes()) {
    if (node.body() || !may_fuse(node) || is_claimed(node)) continue;
    size_t place = operators.size();
    const std::vector<std::string> sources = node.sources();
    if (sources.size() == 1) place = by_source.emplace(sources[0], place).first->second;
    if (place == operators.size()) operators.emplace_back();
    operators[place].push_back(node);
  }

  Groups groups(graph);
  std::vector<Nodes> kernels;
  for (const Nodes& members : operators) {
    if (members.size() == 1 && members[0].op_class() != OpClass::Recipe) continue;
    Decision decision = price_expanded(context, members).possible;
    if (decision && members.size() > 1 && !groups.merge(members))
      decision = refuse("its nodes would make a cycle");
    if (decision) {
      kernels.push_back(members);
    } else {
      context.remark(members.back(), refuse("the operator is not one kernel: ", decision.reason));
    }
  }
  for (const Nodes& members : kernels) graph.fuse(members);
}

}  // namespace fusewright::ascend_fusion
