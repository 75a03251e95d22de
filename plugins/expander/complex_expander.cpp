// complex_expander: arithmetic on complex values becomes arithmetic on their parts, and a value
// that is put together only to be taken apart again stays in parts.
#include <algorithm>
#include <unordered_set>

#include "passes.hpp"

namespace fusewright::expander {
namespace {

bool holds_complex(Value value) { return is_complex(value.dtype()); }

bool touches_complex(Node node) {
  return std::ranges::any_of(node.inputs(), holds_complex) ||
         std::ranges::any_of(node.outputs(), holds_complex);
}

bool takes_part(Node node) { return node.op() == "Real" || node.op() == "Imag"; }

// It moves or picks complex elements, so it could do the same to each part.
bool carries_complex(Node node) {
  return (node.op_class() == OpClass::Movement || node.op() == "Select") &&
         holds_complex(node.output()) && !is_pinned(node);
}

// The carriers whose result is taken apart, at once or after more carriers.
std::unordered_set<Node> wanted_in_parts(const Nodes& nodes) {
  std::unordered_set<Node> wanted;
  const auto wants_parts = [&](const Use& use) {
    return use.node && (takes_part(use.node) || wanted.contains(use.node));
  };
  for (const Node node : Nodes(nodes.rbegin(), nodes.rend()))
    if (carries_complex(node) && std::ranges::any_of(node.output().uses(), wants_parts))
      wanted.insert(node);
  return wanted;
}

std::optional<Node> assembly_of(Value value) {
  const std::optional<Node> node = value.producer("Complex");
  return node && !is_pinned(*node) ? node : std::nullopt;
}

// Complex broadcasts its operands, so a part may be smaller than the whole.
Value part_of(Value z, bool imaginary) {
  if (const auto assembly = assembly_of(z))
    return broadcast(assembly->input(imaginary ? 1 : 0), z.extents());
  return apply(imaginary ? "Imag" : "Real", z);
}

Value carry_parts(Node node) {
  const auto carry = [&](bool imaginary) {
    Values operands = node.inputs();
    for (Value& operand : operands)
      if (holds_complex(operand)) operand = part_of(operand, imaginary);
    return node.graph().add(node.op(), operands, node.attrs());
  };
  const Value real = carry(false);
  return apply("Complex", real, carry(true));
}

void keep_in_parts(Graph graph) {
  const Nodes nodes = graph.nodes();
  const std::unordered_set<Node> wanted = wanted_in_parts(nodes);
  const auto is_assembled = [](Value value) { return assembly_of(value).has_value(); };
  for (const Node node : nodes) {
    const bool takes = takes_part(node) && !is_pinned(node);
    // A value that is whole in memory anyway is moved whole: once is cheaper than twice.
    if ((!takes && !wanted.contains(node)) || std::ranges::none_of(node.inputs(), is_assembled))
      continue;
    graph.replace_uses(node.output(),
                       takes ? part_of(node.input(0), node.op() == "Imag") : carry_parts(node));
  }
}

}  // namespace

void expand_complex(Graph graph, PassContext context) {
  for (const Graph each : with_bodies(graph)) {
    replace_nodes(each, [&](Node node) -> Nodes {
      if (node.op_class() != OpClass::Recipe || !touches_complex(node)) return {};
      if (is_pinned(node)) {
        context.remark(node, refuse("it is labelled skip"));
        return {};
      }
      context.remark(node, allow("expanded into real arithmetic"));
      return each.expand(node);
    });
    keep_in_parts(each);
  }
}

}  // namespace fusewright::expander
