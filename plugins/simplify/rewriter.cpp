#include "rewriter.hpp"

#include <algorithm>
#include <fusewright/rewrite.hpp>

namespace fusewright::simplify {
namespace {

// One sweep does nearly everything; another is only needed where a value lost a reader after it
// was visited. The two bounds keep the work linear, whatever the rules.
constexpr int kMaxSweeps = 6;
constexpr int kMaxRewritesPerNode = 256;

Value by_identity(const Rule& rule, const Site& site) {
  static const fusewright::Rules identities(
#include "identities.inc"
      , {}, "identities.rules");
  return identities.replacement(std::string(rule.name).c_str(), site.result);
}

class Rewriter {
public:
  Rewriter(PassContext context, const Rules& rules)
      : context_(context),
        rules_(rules),
        fast_math_(context.settings().get_bool("fast_math", false)) {}

  // Returns whether anything changed.
  bool sweep(Graph graph) {
    graph.remove_dead();
    uses_ = {};
    const Nodes nodes = graph.nodes();
    newest_ = 0;
    for (const Node node : nodes) newest_ = std::max(newest_, node.id());

    bool changed = false;
    for (const Node node : nodes) {
      pending_ = {node};
      for (int rewrites = 0; !pending_.empty() && rewrites < kMaxRewritesPerNode;) {
        const Node next = pending_.back();
        pending_.pop_back();
        if (!visit(next)) continue;
        ++rewrites;
        changed = true;
      }
    }
    return changed;
  }

private:
  bool visit(Node node) {
    if (node.op_class() >= OpClass::Recipe || is_pinned(node)) return false;
    bool changed = false;
    for (const Value result : node.outputs()) {
      if (uses_.count(result) > 0 && rewrite({node, result, uses_})) changed = true;
    }
    return changed;
  }

  bool rewrite(const Site& site) {
    for (const Rule* rule : rules_for(site.node.op())) {
      if (!may_run(*rule, site)) continue;
      const Value found = rule->rewrite != nullptr ? rule->rewrite(site) : by_identity(*rule, site);
      if (!found) continue;
      const Value replacement = broadcast(found, site.result.extents());
      if (!rule->ops.empty()) context_.remark(site.node, allow(rule->name));
      if (replacement.producer() && replacement.name().empty())
        replacement.set_name(site.result.name());
      uses_.replace(site.result, replacement);
      queue_new_nodes(replacement);
      return true;
    }
    return false;
  }

  bool may_run(const Rule& rule, const Site& site) const {
    if (fast_math_ || rule.holds == Holds::Always) return true;
    const DType operands = site.operand(0).dtype();
    return rule.holds == Holds::ForIntegers && (is_integer(operands) || operands == DType::Bool);
  }

  const std::vector<const Rule*>& rules_for(std::string_view op) {
    const auto [entry, is_new] = by_op_.try_emplace(std::string(op));
    if (!is_new) return entry->second;
    for (const Rule& rule : rules_) {
      if (rule.ops.empty() || is_one_of(op, rule.ops)) entry->second.push_back(&rule);
    }
    return entry->second;
  }

  // Queues what a rule has just built, so that the oldest is visited first.
  void queue_new_nodes(Value replacement) {
    Nodes added;
    const auto note = [&](Value value) {
      const std::optional<Node> node = value.producer();
      if (node && node->id() > newest_ && std::ranges::find(added, *node) == added.end())
        added.push_back(*node);
    };
    note(replacement);
    for (size_t done = 0; done < added.size();) {
      for (const Value operand : added[done++].inputs()) note(operand);
    }
    std::ranges::sort(added, std::greater(), &Node::id);
    if (!added.empty()) newest_ = added.front().id();
    pending_.insert(pending_.end(), added.begin(), added.end());
  }

  PassContext context_;
  const Rules& rules_;
  bool fast_math_;
  std::unordered_map<std::string, std::vector<const Rule*>> by_op_;
  LiveUses uses_;
  Nodes pending_;
  uint64_t newest_ = 0;
};

}  // namespace

size_t LiveUses::count(Value value) const {
  const auto found = dead_.find(value);
  return value.use_count() - (found == dead_.end() ? 0 : found->second);
}

void LiveUses::replace(Value from, Value to) {
  from.graph().replace_uses(from, to);
  if (const auto moved = dead_.extract(from)) dead_[to] += moved.mapped();

  Nodes unread;
  const auto retire_if_unread = [&](Value value) {
    const std::optional<Node> node = value.producer();
    const auto is_read = [this](Value result) { return count(result) > 0; };
    if (node && std::ranges::none_of(node->outputs(), is_read)) unread.push_back(*node);
  };
  retire_if_unread(from);
  while (!unread.empty()) {
    const Node node = unread.back();
    unread.pop_back();
    for (const Value operand : node.inputs()) {
      ++dead_[operand];
      retire_if_unread(operand);
    }
  }
}

void apply_rules(Graph graph, PassContext context, const Rules& rules) {
  Rewriter rewriter(context, rules);
  // Innermost first, since a sweep may remove a Fused node.
  const std::vector<Graph> parts = graph_and_bodies(graph);
  for (size_t i = parts.size(); i-- > 0;) {
    const Graph part = parts[i];
    int sweeps = 0;
    while (sweeps < kMaxSweeps && rewriter.sweep(part)) ++sweeps;
    if (sweeps == kMaxSweeps) part.remove_dead();
  }
}

}  // namespace fusewright::simplify
