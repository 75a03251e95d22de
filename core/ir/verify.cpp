// The verifier. Types are checked as nodes are added and cannot change afterwards, so what is left
// to check is what a series of legal edits can still break.
#include "ir/structure.hpp"

namespace fusewright::core {
namespace {

void verify_link(const fw_graph& graph, const Link& link, fw_use use) {
  check_belongs(graph, link.value);
  const std::vector<fw_use>& uses = link.value->uses;
  if (link.place >= uses.size() || uses[link.place].node != use.node ||
      uses[link.place].slot != use.slot)
    fail_internally("a use is missing from the list of its value");
}

}  // namespace

void check_body_signature(const fw_node& fused) {
  const fw_graph& body = *fused.body;
  if (body.inputs.size() != fused.operands.size() || body.outputs.size() != fused.results.size()) {
    fail(describe_node(fused), " has ", fused.operands.size(), " operands and ",
         fused.results.size(), " results, but its body has ", body.inputs.size(), " inputs and ",
         body.outputs.size(), " outputs");
  }
  for (const auto& input : body.inputs) {
    const SymbolicType& given = fused.operands[input->index].value->type;
    if (!types_agree(given, input->type)) {
      fail("operand ", input->index, " of ", describe_node(fused), " has the type ", given,
           ", but its body takes ", input->type);
    }
  }
}

void verify_graph(const fw_graph& graph) {
  for (const auto& input : graph.inputs) {
    if (graph.input_names.count(input->name) > 1) fail("two inputs are named '", input->name, "'");
  }
  for (fw_node* node : sorted_nodes(graph)) {
    for (size_t i = 0; i < node->operands.size(); ++i)
      verify_link(graph, node->operands[i], {node, i});
    if (!node->body) continue;
    check_body_signature(*node);
    try {
      verify_graph(*node->body);
    } catch (const Error& error) {
      throw Error(error.kind(), text("in the body of ", describe_node(*node), ": ", error.what()));
    }
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i)
    verify_link(graph, graph.outputs[i].link, {nullptr, i});
}

}  // namespace fusewright::core

fw_error* fw_graph_verify(const fw_graph* graph) {
  return fusewright::detail::guarded([&] { fusewright::core::verify_graph(*graph); });
}
