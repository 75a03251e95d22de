#include "copies.hpp"

#include <ranges>

#include "passes.hpp"

namespace splitter {
namespace {

// Copying a node gives its producers more consumers, so stacked diamonds would double at each
// level. Copies stop at this multiple of the uses that there were at the start.
constexpr size_t kCopiesPerUse = 16;

// The nodes that read any result of `node`, each once, and whether the graph's outputs do.
std::pair<fw::Nodes, bool> consumers_of(fw::Node node) {
  fw::Nodes consumers;
  bool is_output = false;
  for (const fw::Value result : node.outputs()) {
    for (const fw::Use& use : result.uses()) {
      if (use.node) consumers.push_back(use.node);
      is_output = is_output || !use.node;
    }
  }
  std::ranges::sort(consumers, {}, &fw::Node::id);
  consumers.erase(std::unique(consumers.begin(), consumers.end()), consumers.end());
  return {consumers, is_output};
}

// Goes by the uses, so that a consumer with thousands of operands costs no more than another.
void hand_out_copies(fw::Node node, const fw::Nodes& consumers, std::vector<PrivateCopy>& copies) {
  const size_t first = copies.size();
  for (const fw::Node consumer : consumers)
    copies.push_back({node, copy_node(node, node.inputs()), consumer});
  for (const fw::Value result : node.outputs()) {
    for (const fw::Use& use : result.uses()) {
      if (!use.node) continue;
      const auto found = std::ranges::lower_bound(consumers, use.node.id(), {}, &fw::Node::id);
      if (found == consumers.end() || *found != use.node) continue;
      const fw::Node copy = copies[first + (found - consumers.begin())].copy;
      use.node.set_input(use.slot, copy.output(result.index()));
    }
  }
}

void check_listed_operator(const std::string& op, fw::Graph graph) {
  if (op == "Constant" || op == "Fused") fw::fail("option 'ops': a ", op, " cannot be copied");
  if (!graph.has_operator(op)) fw::fail("option 'ops': unknown operator '", op, "'");
}

}  // namespace

fw::Node copy_node(fw::Node original, const fw::Values& operands) {
  const fw::Node copy = original.graph().add_node(original.op(), operands, original.attrs());
  for (size_t i = 0; i < original.labels().size(); ++i) copy.labels().set(original.labels().at(i));
  for (const std::string& source : original.sources()) copy.add_source(source);
  return copy;
}

std::vector<PrivateCopy> copy_for_each_consumer(const fw::Nodes& nodes, fw::PassContext context) {
  size_t limit = 0;
  for (const fw::Node node : nodes) limit += kCopiesPerUse * node.output().use_count();

  // Consumers go first, so one sweep leaves nothing shared.
  std::vector<PrivateCopy> copies;
  for (const fw::Node node : nodes | std::views::reverse) {
    auto [consumers, is_output] = consumers_of(node);
    if (!is_output && !consumers.empty()) consumers.erase(consumers.begin());
    if (consumers.empty()) continue;
    if (copies.size() + consumers.size() > limit) {
      context.remark(node, fw::refuse("stays shared: copies would multiply the graph's size"));
      continue;
    }
    hand_out_copies(node, consumers, copies);
    context.remark(node, fw::allow("copied for each of ", consumers.size() + 1, " consumers"));
  }
  return copies;
}

void split_shape_ops(fw::Graph graph, fw::PassContext context) {
  const std::vector<std::string> ops = context.options().get_strings("ops");
  for (const std::string& op : ops) check_listed_operator(op, graph);
  for (const fw::Node region : graph.nodes("Fused")) {
    if (is_pinned(region)) continue;
    fw::Nodes listed = region.body().nodes();
    std::erase_if(listed, [&](fw::Node node) {
      return std::ranges::find(ops, node.op()) == ops.end() || is_pinned(node);
    });
    copy_for_each_consumer(listed, context);
  }
}

}  // namespace splitter
