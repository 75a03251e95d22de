// The reference result of a node of any class.
#include <algorithm>

#include "ir/structure.hpp"
#include "primitives/primitive.hpp"

namespace fusewright::core {
namespace {

Tensors evaluate_node(const fw_node& node, const Tensors& operands);

// Each tensor is let go after its last use.
Tensors evaluate_graph(const fw_graph& graph, const Tensors& inputs) {
  struct Slot {
    Tensor tensor;
    size_t uses_left;
  };
  std::vector<std::vector<Slot>> slots(graph.nodes.size());
  const auto take = [&](const Link& link) {
    const fw_value& value = *link.value;
    if (value.producer == nullptr) return inputs[value.index];
    Slot& slot = slots[value.producer->place][value.index];
    return --slot.uses_left == 0 ? std::move(slot.tensor) : slot.tensor;
  };

  const std::vector<bool> live = find_live_nodes(graph);
  for (const fw_node* node : sorted_nodes(graph)) {
    if (!live[node->place]) continue;
    Tensors operands(node->operands.size());
    std::ranges::transform(node->operands, operands.begin(), take);
    Tensors results = evaluate_node(*node, operands);
    for (const fw_value& value : node->results)
      slots[node->place].push_back({std::move(results[value.index]), value.uses.size()});
  }
  Tensors outputs(graph.outputs.size());
  std::ranges::transform(graph.outputs, outputs.begin(), take, &GraphOutput::link);
  return outputs;
}

Tensors allocate_results(const fw_node& node) {
  Tensors results;
  results.reserve(node.results.size());
  for (const fw_value& value : node.results) results.emplace_back(hinted_type(value));
  return results;
}

Tensors evaluate_node(const fw_node& node, const Tensors& operands) {
  const Operation& operation = node.operation;
  pin_node(node);
  if (node.body) {
    check_body_signature(node);
    return evaluate_graph(*node.body, operands);
  }
  if (operation.op_class == OpClass::Recipe) {
    const RecipeNesting nesting(operation.name);
    return evaluate_graph(*recipe_graph(node), operands);
  }
  try {
    if (const fw_operator_def* def = operation.registered) {
      Tensors results = allocate_results(node);
      detail::check(def->compute(def->self, detail::handles(operands).data(), operands.size(),
                                 &node.attrs, detail::handles(results).data(), results.size()));
      return results;
    }
    const Type type = hinted_type(node.results[0]);
    if (type.elements() == 0) return allocate_results(node);
    return operation.primitive->evaluate(
        {*operation.primitive, operands, AttrsView(&node.attrs), type});
  } catch (const Error& error) {
    throw Error(error.kind(), text(describe_node(node), ": ", error.what()));
  }
}

void check_operands(const fw_node& node, const Tensors& operands) {
  if (operands.size() != node.operands.size())
    fail(describe_node(node), " has ", node.operands.size(), " operands, not ", operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    const Type wanted = hinted_type(*node.operands[i].value);
    if (!operands[i]) fail("operand ", i, " of ", describe_node(node), " is null");
    if (operands[i].type() != wanted) {
      fail("operand ", i, " of ", describe_node(node), " has the type ", wanted, ", not ",
           operands[i].type());
    }
  }
}

}  // namespace
}  // namespace fusewright::core

fw_error* fw_node_evaluate(const fw_node* node, fw_tensor* const* operands, size_t count,
                           fw_tensor_sink sink, void* self) {
  namespace core = fusewright::core;
  return fusewright::detail::guarded([&] {
    const core::Tensors given(operands, operands + count);
    core::check_operands(*node, given);
    for (const auto& result : core::evaluate_node(*node, given)) sink(self, result.handle());
  });
}
