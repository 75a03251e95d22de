// Merges nodes that compute the same thing from the same operands.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "passes.hpp"

namespace fusewright::simplify {
namespace {

// Beyond this, further names tell a reader nothing, and would make merging quadratic.
constexpr size_t kMaxSources = 16;

bool commutes(Node node) {
  return node.op_class() == OpClass::Elementwise &&
         is_one_of(node.op(), "Add Mul Max Min And Or Xor Equal");
}

// Each accumulator needs zeros of its own.
bool must_stay_apart(Node node) {
  if (is_pinned(node) || node.op() == "Clean") return true;
  if (!node.body()) return false;
  return std::ranges::any_of(node.body().nodes(), [](Node member) {
    return member.op() == "Clean" || member.op() == "Fused";
  });
}

bool same_operation(Node a, Node b) {
  return a.op() == b.op() && a.attrs() == b.attrs() && a.labels() == b.labels() &&
         a.output_count() == b.output_count() &&
         a.output().symbolic_type() == b.output().symbolic_type();
}

bool same_bodies(Graph a, Graph b) {
  const Nodes left = a.nodes();
  const Nodes right = b.nodes();
  if (left.size() != right.size() || a.labels() != b.labels()) return false;
  std::unordered_map<Value, Value> twin;
  const auto pair_up = [&](const Values& xs, const Values& ys) {
    for (size_t i = 0; i < xs.size(); ++i) twin[xs[i]] = ys[i];
  };
  const auto are_twins = [&](Value x, Value y) { return twin.at(x) == y; };
  pair_up(a.inputs(), b.inputs());
  for (size_t i = 0; i < left.size(); ++i) {
    if (!same_operation(left[i], right[i]) ||
        !std::ranges::equal(left[i].inputs(), right[i].inputs(), are_twins))
      return false;
    pair_up(left[i].outputs(), right[i].outputs());
  }
  return std::ranges::equal(a.outputs(), b.outputs(), are_twins);
}

struct SameResult {
  bool operator()(Node a, Node b) const {
    const Values operands = a.inputs();
    const bool same_operands =
        operands == b.inputs() || (commutes(a) && b.inputs() == Values{operands[1], operands[0]});
    return same_operands && same_operation(a, b) && (!a.body() || same_bodies(a.body(), b.body()));
  }
};

uint64_t mixed(uint64_t hash, uint64_t part) {
  hash = (hash ^ part) * 0x9E3779B97F4A7C15;
  return hash ^ (hash >> 32);
}

uint64_t hash_of_operation(Node node) {
  return mixed(std::hash<std::string_view>()(node.op()), node.attrs().hash());
}

struct ResultHash {
  size_t operator()(Node node) const {
    Values operands = node.inputs();
    if (commutes(node)) std::ranges::sort(operands, std::less(), &Value::handle);
    uint64_t hash = hash_of_operation(node);
    for (const Value operand : operands) hash = mixed(hash, std::hash<Value>()(operand));
    if (node.body()) {
      for (const Node member : node.body().nodes()) hash = mixed(hash, hash_of_operation(member));
    }
    return hash;
  }
};

void merge_into(Node kept, Node copy) {
  for (size_t i = 0; i < copy.output_count(); ++i)
    copy.graph().replace_uses(copy.output(i), kept.output(i));
  if (kept.op_class() == OpClass::Source || kept.sources().size() >= kMaxSources) return;
  for (const std::string& source : copy.sources()) kept.add_source(source);
}

}  // namespace

void merge_common_nodes(Graph graph, PassContext /*context*/) {
  const std::vector<Graph> parts = graph_and_bodies(graph);
  // Innermost first, so that bodies are compared in their final form.
  for (size_t i = parts.size(); i-- > 0;) {
    const Nodes nodes = parts[i].nodes();
    std::unordered_set<Node, ResultHash, SameResult> seen(nodes.size());
    for (const Node node : nodes) {
      if (node.output_count() == 0 || must_stay_apart(node)) continue;
      const auto [first, is_new] = seen.insert(node);
      if (!is_new) merge_into(*first, node);
    }
    if (parts[i] != graph) parts[i].remove_dead();
  }
}

}  // namespace fusewright::simplify
