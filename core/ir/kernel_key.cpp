// A kernel's structure as a string, for caches.
#include "ir/driver_link.hpp"
#include "ir/structure.hpp"

namespace fusewright::core {
namespace {

// Seven bits a byte, so that the usual small numbers take one.
void append_number(std::string& key, uint64_t number) {
  for (; number >= 0x80; number >>= 7) key += static_cast<char>(number | 0x80);
  key += static_cast<char>(number);
}

void append_type(std::string& key, const SymbolicType& type, const FormulaNumber& number) {
  append_number(key, static_cast<uint64_t>(type.dtype));
  append_number(key, type.shape.size());
  for (const Extent extent : type.shape) {
    const fw_formula* formula = fw_extent_simplify(extent.c()).formula;
    append_number(key, 2 * extent.hint() + (formula != nullptr ? 1 : 0));
    if (formula != nullptr) append_number(key, number(*formula));
  }
}

void append_graph(std::string& key, const fw_graph& graph, const FormulaNumber& number) {
  std::vector<size_t> ordinals(graph.nodes.size());
  const auto append_value = [&](const fw_value& value) {
    append_number(key, value.producer != nullptr ? ordinals[value.producer->place] : 0);
    append_number(key, value.index);
  };

  append_number(key, graph.inputs.size());
  for (const auto& input : graph.inputs) append_type(key, input->type, number);
  const NodeList nodes = sorted_nodes(graph);
  append_number(key, nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    const fw_node& node = *nodes[i];
    ordinals[node.place] = i + 1;
    key.append(node.operation.name).push_back('\0');
    append_number(key, node.operands.size());
    for (const Link& operand : node.operands) append_value(*operand.value);
    if (is_constant(node)) {
      append_type(key, node.results[0].type, number);
    } else if (node.body) {
      append_graph(key, *node.body, number);
    } else {
      append_number(key, node.attrs.entries.size());
      append_attrs_key(node.attrs, number, key);
    }
  }
  append_number(key, graph.outputs.size());
  for (const GraphOutput& output : graph.outputs) {
    append_value(*output.link.value);
    append_number(key, output.updates + 1);
  }
}

}  // namespace

std::string kernel_key(Graph kernel) {
  std::string key;
  // By first appearance, so that layers with symbols of their own still have one key.
  std::map<size_t, size_t> numbers;
  append_graph(key, *kernel.handle(), [&](const fw_formula& formula) {
    return numbers.emplace(formula.id, numbers.size()).first->second;
  });
  return key;
}

}  // namespace fusewright::core
