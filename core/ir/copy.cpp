// Copying nodes between graphs: cloning, and expanding a node into its body or its recipe.
#include <algorithm>

#include "ir/structure.hpp"

namespace fusewright::core {
namespace {

// Copies the nodes of one graph into another, producers first.
class GraphCopier {
public:
  GraphCopier(const fw_graph& source, fw_graph& target, ValueList inputs)
      : target_(target), inputs_(std::move(inputs)), twins_(source.nodes.size()) {}

  fw_node* copy(const fw_node& node) {
    ValueList operands = operands_of(node);
    for (fw_value*& operand : operands) operand = twin(*operand);
    return twins_[node.place] = copy_node(target_, node, operands);
  }

  fw_value* twin(const fw_value& value) const {
    if (value.producer == nullptr) return inputs_[value.index];
    check_belongs(*value.graph, value.producer);  // Expanding a node in a cycle leaves a reader.
    return &twins_[value.producer->place]->results[value.index];
  }

private:
  fw_graph& target_;
  ValueList inputs_;
  NodeList twins_;
};

NodeList replace_by_graph(fw_node& node, const fw_graph& inside) {
  NodeList nodes = sorted_nodes(inside);
  const std::vector<bool> live = find_live_nodes(inside);
  std::erase_if(nodes, [&](const fw_node* each) { return !live[each->place]; });
  check_room(*node.graph, nodes.size());

  // A body knows where each of its nodes came from better than the Fused node does.
  const bool inherits = !node.body || std::ranges::all_of(nodes, [](const fw_node* each) {
    return each->sources.empty();
  });
  GraphCopier copier(inside, *node.graph, operands_of(node));
  for (fw_node*& each : nodes) {
    each = copier.copy(*each);
    if (inherits && each->sources.empty()) each->sources = node.sources;
  }
  for (fw_value& result : node.results)
    move_uses(result, *copier.twin(*inside.outputs[result.index].link.value));
  remove_node(node);
  return nodes;
}

NodeList expand_node(fw_node& node) {
  if (node.body) {
    check_body_signature(node);
    return replace_by_graph(node, *node.body);
  }
  if (node.operation.op_class != OpClass::Recipe)
    decline(node.operation.name, " has no recipe to expand");
  const RecipeNesting nesting(node.operation.name);
  return replace_by_graph(node, *recipe_graph(node));
}

}  // namespace

fw_node* copy_node(fw_graph& graph, const fw_node& node, ValueSpan operands) {
  fw_node* twin = node.body ? append_fused(graph, operands, clone_graph(*node.body))
                            : append_node(graph, node.operation, operands, result_types(node));
  twin->attrs.entries = node.attrs.entries;
  if (node.graph->symbols) adopt_symbols(Graph(&graph), symbols_of(node.attrs));
  twin->labels.entries = node.labels.entries;
  twin->sources = node.sources;
  if (twin->results.size() != node.results.size()) check_body_signature(node);
  for (fw_value& result : twin->results) result.name = node.results[result.index].name;
  return twin;
}

GraphPtr clone_graph(const fw_graph& source) {
  auto clone = std::make_unique<fw_graph>(source.host);
  clone->symbols = source.symbols;
  clone->labels.entries = source.labels.entries;
  ValueList inputs;
  inputs.reserve(source.inputs.size());
  for (const auto& input : source.inputs)
    inputs.push_back(add_input(*clone, input->name, input->type));
  GraphCopier copier(source, *clone, std::move(inputs));
  for (const fw_node* node : sorted_nodes(source)) copier.copy(*node);
  for (const GraphOutput& output : source.outputs)
    add_output(*clone, output.name, copier.twin(*output.link.value), output.updates);
  return clone;
}

}  // namespace fusewright::core

fw_error* fw_graph_clone(const fw_graph* source, fw_graph** graph) {
  return fusewright::detail::guarded(
      [&] { *graph = fusewright::core::clone_graph(*source).release(); });
}

fw_error* fw_graph_expand(fw_graph* graph, fw_node* node, fw_node_sink sink, void* self) {
  return fusewright::detail::guarded([&] {
    fusewright::core::check_belongs(*graph, node);
    for (fw_node* added : fusewright::core::expand_node(*node)) {
      if (sink != nullptr) sink(self, added);
    }
  });
}
