// Passes that change what Fused nodes take and give. A node's signature is fixed, so each of them
// opens the node, edits in the outer graph, and fuses the members again.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "passes.hpp"

namespace fusewright::simplify {
namespace {

using ValueSet = std::unordered_set<Value>;

bool is_editable_kernel(Node node) { return node && node.body() && !is_pinned(node); }

// The future members of a Fused node, and the labels of the one that they come from.
class Rebuild {
public:
  explicit Rebuild(Node kernel)
      : members_{kernel}, labels_(kernel.labels()), body_labels_(kernel.body().labels()) {}

  void open(Graph graph) { members_ = graph.expand(members_.front()); }
  void add(Value value) { members_.push_back(*value.producer()); }

  void fuse(Graph graph) {
    std::erase_if(members_, [](Node node) { return !node.graph() || node.op() == "Constant"; });
    if (members_.empty()) return;
    const Node kernel = graph.fuse(members_);
    for (size_t i = 0; i < labels_.size(); ++i) kernel.labels().set(labels_.at(i));
    for (size_t i = 0; i < body_labels_.size(); ++i) kernel.body().labels().set(body_labels_.at(i));
  }

private:
  Nodes members_;
  Attrs labels_;
  Attrs body_labels_;
};

// Walks `nodes` backwards, and makes the operands of each needed one needed.
void mark_needed(const Nodes& nodes, ValueSet& needed, void (*mark_operands)(Node, ValueSet&)) {
  const auto is_needed = [&](Value value) { return needed.contains(value); };
  for (size_t i = nodes.size(); i-- > 0;) {
    if (std::ranges::any_of(nodes[i].outputs(), is_needed)) mark_operands(nodes[i], needed);
  }
}

void mark_all_operands(Node node, ValueSet& needed) {
  for (const Value operand : node.inputs()) needed.insert(operand);
}

// A kernel needs only the operands that its needed results depend on.
void mark_read_operands(Node node, ValueSet& needed) {
  if (!is_editable_kernel(node)) return mark_all_operands(node, needed);
  const Graph body = node.body();
  for (size_t i = 0; i < node.output_count(); ++i) {
    if (needed.contains(node.output(i))) needed.insert(body.output(i));
  }
  mark_needed(body.nodes(), needed, mark_all_operands);
  for (size_t i = 0; i < node.input_count(); ++i) {
    if (needed.contains(body.input(i))) needed.insert(node.input(i));
  }
}

bool has_redundant_ports(Node kernel, const ValueSet& needed) {
  const Graph body = kernel.body();
  ValueSet seen;
  for (size_t i = 0; i < kernel.input_count(); ++i) {
    if (!needed.contains(body.input(i)) || !seen.insert(kernel.input(i)).second) return true;
  }
  for (size_t i = 0; i < kernel.output_count(); ++i) {
    const Value inner = body.output(i);
    const bool is_copy = !inner.producer() || inner.producer("Constant");
    if (is_copy || !needed.contains(kernel.output(i)) || !seen.insert(inner).second) return true;
  }
  return false;
}

bool is_graph_output(Value value) {
  return std::ranges::any_of(value.uses(), [](const Use& use) { return !use.node; });
}

Value behind_reshapes(Value value) {
  while (const Node view = made_by(value, "Reshape")) value = view.input(0);
  return value;
}

// Points the readers of each other copy of an assigned value at the assigned one.
bool read_assigned_results(Node kernel, const ValueSet& assigned) {
  const Graph body = kernel.body();
  std::unordered_map<Value, Value> stored;
  for (const Value result : kernel.outputs()) {
    if (assigned.contains(result))
      stored.try_emplace(behind_reshapes(body.output(result.index())), result);
  }
  bool changed = false;
  for (const Value result : kernel.outputs()) {
    const auto found = stored.find(behind_reshapes(body.output(result.index())));
    if (found == stored.end() || result.use_count() == 0 || is_graph_output(result)) continue;
    kernel.graph().replace_uses(result, reshape(found->second, result.extents()));
    changed = true;
  }
  return changed;
}

// The kernels whose results may travel narrowed, or that may read such results.
std::unordered_set<Node> plain_kernels(const Nodes& kernels) {
  std::unordered_set<Node> plain;
  for (const Node kernel : kernels) {
    const auto accumulates = [](Node member) { return is_one_of(member.op(), "Accumulate Clean"); };
    if (!is_pinned(kernel) && std::ranges::none_of(kernel.body().nodes(), accumulates))
      plain.insert(kernel);
  }
  return plain;
}

Decision can_narrow(Node kernel, Value result, const std::unordered_set<Node>& plain) {
  const std::optional<Node> maker =
      behind_reshapes(kernel.body().output(result.index())).producer();
  if (maker && maker->op_class() == OpClass::Reduction)
    return refuse("the result of a reduction keeps its precision");
  for (const Use& use : result.uses()) {
    if (!use.node) return refuse("an output of the graph keeps its precision");
    if (!plain.contains(use.node))
      return refuse("its reader ", use.node.op(), " cannot take a narrower operand");
  }
  return allow("a result travels in half precision");
}

}  // namespace

void remove_dead_code(Graph graph, PassContext context) {
  const Values outputs = graph.outputs();
  ValueSet needed(outputs.begin(), outputs.end());
  const Nodes nodes = graph.nodes();
  mark_needed(nodes, needed, mark_read_operands);

  // All are opened before any is fused again, so that one sweep finds everything that is dead.
  std::vector<Rebuild> rebuilds;
  for (const Node node : nodes) {
    if (!is_editable_kernel(node)) continue;
    node.body().remove_dead();
    if (!has_redundant_ports(node, needed)) continue;
    context.remark(node, allow("dropped operands or results that are unread or repeated"));
    rebuilds.emplace_back(node);
  }
  for (Rebuild& rebuild : rebuilds) rebuild.open(graph);
  graph.remove_dead();
  for (Rebuild& rebuild : rebuilds) rebuild.fuse(graph);
}

void store_assignments_once(Graph graph, PassContext context) {
  ValueSet assigned;
  for (size_t i = 0; i < graph.output_count(); ++i) {
    if (graph.output_updates(i)) assigned.insert(graph.output(i));
  }
  for (const Node kernel : graph.nodes("Fused")) {
    if (is_pinned(kernel) || !read_assigned_results(kernel, assigned)) continue;
    context.remark(kernel, allow("readers take the value from the input that it updates"));
    Rebuild(kernel).fuse(graph);
  }
}

void narrow_transfers(Graph graph, PassContext context) {
  const DType narrow = context.options().get_dtype("dtype");
  if (!is_half(narrow)) fail("option 'dtype' must be float16 or bfloat16, not ", narrow);
  const Nodes kernels = graph.nodes("Fused");
  const std::unordered_set<Node> plain = plain_kernels(kernels);
  std::unordered_map<Node, Rebuild> rebuilds;
  const auto grow = [&](Node kernel, Value added) {
    rebuilds.try_emplace(kernel, kernel).first->second.add(added);
  };

  for (const Node kernel : kernels) {
    for (const Value result : kernel.outputs()) {
      if (!plain.contains(kernel) || result.dtype() != DType::Float32) continue;
      const Decision decision = can_narrow(kernel, result, plain);
      context.remark(kernel, decision);
      const std::vector<Use> readers = result.uses();
      if (!decision || readers.empty()) continue;
      const Value sent = cast(result, narrow);
      grow(kernel, sent);
      for (const Use& reader : readers) {
        const Value received = cast(sent, DType::Float32);
        reader.node.set_input(reader.slot, received);
        grow(reader.node, received);
      }
    }
  }
  for (const Node kernel : kernels) {
    if (const auto found = rebuilds.find(kernel); found != rebuilds.end())
      found->second.fuse(graph);
  }
}

}  // namespace fusewright::simplify
