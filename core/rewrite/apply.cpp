// Applies rules to a graph: nodes are visited producers first, and at each the rules in the order
// of their text. What a rule builds is visited at once, and what it leaves unread is removed, so
// that `uses(x)` is always true to the graph.
#include <algorithm>
#include <fusewright/plugin.hpp>
#include <unordered_map>

#include "common/spelling.hpp"
#include "ir/structure.hpp"
#include "rewrite/check.hpp"

namespace fusewright::core {
namespace {

// One sweep does nearly everything. Another is needed only where a value lost a reader after it
// was visited.
constexpr int kMostSweeps = 16;
// Rewrites in a row that use up no node of the graph as the sweep found it.
constexpr size_t kMostIdleRewrites = 64;
constexpr size_t kMostNodesSearched = 4096;

// A rule's first attempts are made in full, so that it has a near miss to report.
constexpr size_t kFullAttempts = 1000;

// A set of operators, which may hold others by chance.
using OperatorBits = uint64_t;

OperatorBits bit_of(std::string_view op) {
  return OperatorBits{1} << std::hash<std::string_view>()(op) % 64;
}

// The operator that the term must be, if there is just one.
const Term* required_call(const Rule& rule, const Term* term) {
  while (term != nullptr && term->kind == Term::Kind::Variable)
    term = rule.variables[*term->slot].definition;
  return term != nullptr && term->kind == Term::Kind::Call && !term->is_optional ? term : nullptr;
}

OperatorBits required_producers(const Rule& rule) {
  const Term* root = required_call(rule, rule.pattern[0]);
  OperatorBits bits = 0;
  for (size_t i = 0; root != nullptr && i < root->operands.size(); ++i) {
    if (const Term* call = required_call(rule, root->operands[i])) bits |= bit_of(call->name);
  }
  return bits;
}

struct Tally {
  explicit Tally(const Rule& rule) : producers(required_producers(rule)), matcher(rule) {}

  // Most attempts would fail at an operand of the root, which this finds out at once.
  bool is_worth_trying(OperatorBits found) {
    return (producers & ~found) == 0 || ++doomed_attempts <= kFullAttempts;
  }

  OperatorBits producers;
  size_t doomed_attempts = 0;
  Matcher matcher;
  bool may_be_inexact = false;
  bool is_stopped = false;
  size_t fired = 0;
};

// Whether a value that comes from outside the match depends on one of `later`, so that putting one
// node in their place would close a cycle. It says yes when it cannot tell.
bool feeds_back(const Nodes& matched, const Nodes& later) {
  const std::unordered_set<Node> inside(matched.begin(), matched.end());
  // The search goes forwards from the match and backwards from its operands, and either may end it.
  const auto search = [&](Nodes pending, const auto& neighbours, const auto& is_goal) {
    std::unordered_set<Node> seen(pending.begin(), pending.end());
    while (!pending.empty() && seen.size() < kMostNodesSearched) {
      const Node node = pending.back();
      pending.pop_back();
      for (const Node next : neighbours(node)) {
        if (is_goal(next) && !inside.contains(node)) return std::optional(true);
        if (!inside.contains(next) && seen.insert(next).second) pending.push_back(next);
      }
    }
    return pending.empty() ? std::optional(false) : std::nullopt;
  };
  const auto producers = [&](Node node) {
    Nodes list;
    for (const Value operand : node.inputs()) {
      // What every one of `later` reads cannot depend on any of them.
      const auto reads_it = [&](Node each) {
        return std::ranges::count(each.inputs(), operand) > 0;
      };
      if (operand.producer() && !std::ranges::all_of(later, reads_it))
        list.push_back(*operand.producer());
    }
    return list;
  };
  const auto readers = [](Node node) {
    Nodes list;
    for (const fw_value& result : node.handle()->results) {
      for (const fw_use& use : result.uses) {
        if (use.node != nullptr) list.emplace_back(use.node);
      }
    }
    return list;
  };
  const auto is_later = [&](Node node) { return std::ranges::count(later, node) > 0; };
  if (const auto known = search(matched, producers, is_later)) return *known;
  return search(later, readers, [&](Node node) { return inside.contains(node); }).value_or(true);
}

// Whether one of `later` is also where the pattern ends, as an operand.
bool is_own_operand(Matcher& matcher, const Nodes& later) {
  for (size_t slot = 0; slot < matcher.bindings().size(); ++slot) {
    const Value* bound = std::get_if<Value>(&matcher.bindings()[slot]);
    if (bound == nullptr || matcher.rule().variables[slot].definition != nullptr) continue;
    if (bound->producer() && std::ranges::count(later, *bound->producer()) > 0) return true;
  }
  return false;
}

class Applier {
public:
  Applier(const fw_rules& rules, fw_pass_context* context, Callback callback)
      : context_(context), callback_(callback) {
    const Names allowed = allowed_rules(rules);
    const bool allows_all =
        context == nullptr || PassContext(context).settings().get_bool("fast_math");
    for (const RuleRef& rule : rules.list) {
      if (rule->action == Rule::Action::Recipe) continue;
      Tally& tally = tallies_.emplace_back(*rule);
      tally.may_be_inexact = allows_all || std::ranges::count(allowed, rule->name) > 0;
      for (const std::string& op : rule->first_ops) by_op_[op].push_back(&tally);
    }
  }

  void apply(Graph graph) {
    graph.remove_dead();
    Nodes nodes = graph.nodes();
    for (const Node node : nodes) {
      if (node.handle()->body && !node.labels().get_bool("skip", false)) apply(node.body());
    }
    for (int sweeps = 1; sweep(graph, nodes); ++sweeps, nodes = graph.nodes()) {
      if (sweeps == kMostSweeps) return stop(swept_);
    }
  }

  size_t report() const {
    std::map<std::string_view, std::pair<size_t, const NearMiss*>> by_name;
    size_t total = 0;
    for (const Tally& tally : tallies_) {
      auto& [fired, nearest] = by_name[tally.matcher.rule().name];
      const NearMiss& miss = tally.matcher.near_miss();
      if (nearest == nullptr || miss.progress > nearest->progress) nearest = &miss;
      fired += tally.fired;
      total += tally.fired;
    }
    for (const auto& [name, summary] : by_name) {
      const auto [fired, miss] = summary;
      const std::string why = miss->progress > 0 ? "; its nearest miss: " + miss->reason
                                                 : ": its operator is not in the graph";
      remark({}, fired > 0,
             fired > 0 ? text("rule '", name, "' fired ", fired, fired == 1 ? " time" : " times")
                       : text("rule '", name, "' did not fire", why));
    }
    return total;
  }

private:
  Names allowed_rules(const fw_rules& rules) const {
    if (context_ == nullptr || !PassContext(context_).options().has("allow")) return {};
    Names allowed = PassContext(context_).options().get_strings("allow");
    for (const std::string& name : allowed) {
      if (rules.by_name.contains(name)) continue;
      Names known;
      for (const RuleRef& rule : rules.list) known.push_back(rule->name);
      fail("option 'allow' names the unknown rule '", name, "'", suggestion(name, known));
    }
    return allowed;
  }

  void remark(Node node, bool applied, const std::string& reason) const {
    if (context_ != nullptr) fw_pass_remark(context_, node.handle(), applied, reason.c_str());
  }

  // Says whether any rule fired.
  bool sweep(Graph graph, const Nodes& nodes) {
    swept_.clear();
    first_new_id_ = graph.handle()->next_id;
    for (const Node start : nodes) {
      idle_.clear();
      for (pending_.assign(1, start); !pending_.empty();) {
        const Node node = pending_.back();
        pending_.pop_back();
        if (node.graph()) visit(node);
        if (idle_.size() >= kMostIdleRewrites)
          stop({idle_.begin() + kMostIdleRewrites / 2, idle_.end()});
      }
    }
    return !swept_.empty();
  }

  // The graph is right after every rewrite, so stopping is enough.
  void stop(const std::vector<Tally*>& culprits) {
    std::set<std::string> names;
    for (Tally* tally : culprits) {
      tally->is_stopped = true;
      names.insert("'" + tally->matcher.rule().name + "'");
    }
    const std::string listed = join({names.begin(), names.end()}, " and ");
    const std::string message =
        names.size() > 1 ? text("the rules ", listed, " undo each other, so they were stopped")
                         : text("the rule ", listed, " never ends, so it was stopped");
    remark({}, false, message);
    warn(message);
    idle_.clear();
  }

  void visit(Node node) {
    const auto rules = by_op_.find(node.op());
    if (rules == by_op_.end()) return;
    OperatorBits producers = 0;
    for (const Link& operand : node.handle()->operands) {
      if (const fw_node* producer = operand.value->producer)
        producers |= bit_of(producer->operation.name);
    }
    for (fw_value& result : node.handle()->results) {
      for (Tally* tally : rules->second) {
        if (result.uses.empty() || node.handle()->removed) break;
        if (!tally->is_stopped && tally->is_worth_trying(producers))
          tally->matcher.match_at(Value(&result), [&] { return fire(*tally); });
      }
    }
  }

  bool fire(Tally& tally) {
    Matcher& matcher = tally.matcher;
    if (!tally.may_be_inexact && is_inexact_here(matcher)) {
      return matcher.miss([&] {
        return text("it matches, but is inexact: it needs `fast_math`, or `allow: [",
                    matcher.rule().name, "]`");
      });
    }
    if (!(matcher.rule().action == Rule::Action::Fuse ? fuse(matcher) : replace(matcher)))
      return false;
    ++tally.fired;
    idle_.push_back(&tally);
    if (std::ranges::count(swept_, &tally) == 0) swept_.push_back(&tally);
    return true;
  }

  static bool closes_a_cycle(Matcher& matcher, const Nodes& later) {
    if (later.size() < 2) return false;
    if (!is_own_operand(matcher, later) && !feeds_back(matcher.nodes(), later)) return false;
    matcher.miss([] { return "an operand of the match may depend on one of its results"; });
    return true;
  }

  bool fuse(Matcher& matcher) {
    const Nodes nodes = matcher.nodes();
    const Graph graph = nodes[0].graph();
    if (graph.handle()->parent != nullptr)
      return matcher.miss(
          [] { return "it is inside a region already; apply it before `cluster`"; });
    Nodes leaving = nodes;
    std::erase_if(leaving, [&](Node node) {
      return std::ranges::all_of(node.outputs(), [&](Value result) {
        return std::ranges::all_of(
            result.uses(), [&](const Use& use) { return std::ranges::count(nodes, use.node) > 0; });
      });
    });
    if (closes_a_cycle(matcher, leaving)) return false;
    const Node kernel = graph.fuse(nodes);
    kernel.labels().set("skip", true);  // So that later passes neither grow it nor cut it.
    remark(kernel, true, text("rule '", matcher.rule().name, "' made it one kernel"));
    return true;
  }

  bool replace(Matcher& matcher) {
    Nodes roots;
    for (const Value result : matcher.results()) {
      if (std::ranges::count(roots, *result.producer()) == 0) roots.push_back(*result.producer());
    }
    if (closes_a_cycle(matcher, roots)) return false;
    fw_graph& graph = *roots[0].graph().handle();
    const size_t old_count = graph.nodes.size();
    const Replacement built = build_replacement(matcher, callback_);
    if (built.values.empty())
      return matcher.miss(
          [&] { return built.problem.empty() ? "the rule left it alone" : built.problem; });

    remark(roots[0], true, text("rule '", matcher.rule().name, "'"));
    std::vector<const SourceNames*> parts;
    for (const Node node : matcher.nodes()) parts.push_back(&node.handle()->sources);
    const SourceNames sources = SourceNames::join(parts);
    Nodes added;
    for (size_t place = graph.nodes.size(); place-- > old_count;) {
      added.emplace_back(graph.nodes[place].get());
      added.back().handle()->sources = sources;
    }
    redirect(matcher.results(), built.values, old_count);
    pending_.insert(pending_.end(), added.begin(), added.end());
    roots.insert(roots.end(), added.begin(), added.end());
    for (const Node root : roots) {
      for (const Node removed : remove_unread(root)) {
        if (removed.id() < first_new_id_) idle_.clear();
      }
    }
    return true;
  }

  // The new nodes go on reading what they were built on, even a result that is being replaced.
  static void redirect(const Values& from, const Values& to, size_t old_count) {
    std::vector<std::vector<Use>> uses;
    for (const Value result : from) uses.push_back(result.uses());
    for (size_t i = 0; i < from.size(); ++i) {
      if (to[i].producer() && to[i].name().empty()) to[i].set_name(from[i].name());
      for (const Use& use : uses[i]) {
        if (!use.node) from[i].graph().set_output(use.slot, to[i]);
        if (use.node && use.node.handle()->place < old_count) use.node.set_input(use.slot, to[i]);
      }
    }
  }

  fw_pass_context* context_;
  Callback callback_;
  std::deque<Tally> tallies_;
  std::unordered_map<std::string_view, std::vector<Tally*>> by_op_;
  Nodes pending_;
  uint64_t first_new_id_ = 0;
  std::vector<Tally*> idle_;   // What has fired since a node of the sweep's own went.
  std::vector<Tally*> swept_;  // What has fired in this sweep.
};

void check_first(const fw_rules& rules, Graph graph, PassContext context, Callback callback) {
  std::string refuted;
  for (const RuleRef& rule : rules.list) {
    if (rule->action == Rule::Action::Recipe) continue;
    const Verdict verdict = check_rule(*rule, graph.host(), callback);
    const std::string line = text("rule '", rule->name, "' ", verdict.report);
    if (verdict.passed) context.remark({}, allow(line));
    if (!verdict.passed) refuted += text('\n', rule->source->place(rule->position), ": ", line);
  }
  if (!refuted.empty()) fail("the check of its rules failed:", refuted);
}

}  // namespace
}  // namespace fusewright::core

using namespace fusewright;

fw_rules* fw_rules_new() { return new fw_rules; }
void fw_rules_free(fw_rules* rules) { delete rules; }

fw_error* fw_rules_add(fw_rules* rules, const char* text, size_t length, const char* origin) {
  return detail::guarded([&] {
    for (const core::RuleRef& rule :
         core::parse_rules({text, length}, origin != nullptr ? origin : "<rules>")) {
      rules->list.push_back(rule);
      rules->by_name.emplace(rule->name, rule.get());
    }
  });
}

fw_error* fw_rules_apply(const fw_rules* rules, fw_graph* graph, fw_pass_context* context,
                         fw_replacer replace, void* self, size_t* fired) {
  return detail::guarded([&] {
    const core::Callback callback{replace, self};
    for (const core::RuleRef& rule : rules->list) core::check_usable(*rule, Graph(graph), callback);
    if (context != nullptr && PassContext(context).options().get_bool("check", false))
      core::check_first(*rules, Graph(graph), PassContext(context), callback);
    core::Applier applier(*rules, context, callback);
    applier.apply(Graph(graph));
    const size_t total = applier.report();
    if (fired != nullptr) *fired = total;
  });
}

fw_error* fw_rules_replacement(const fw_rules* rules, const char* name, fw_value* value,
                               fw_value** replacement) {
  return detail::guarded([&] {
    *replacement = nullptr;
    const auto [first, last] = rules->by_name.equal_range(std::string_view(name));
    if (first == last) fail("there is no rule '", name, "'");
    for (auto each = first; each != last && value->producer != nullptr; ++each) {
      const core::Rule& rule = *each->second;
      if (rule.action != core::Rule::Action::Replace || rule.pattern.size() != 1)
        fail("rule '", name, "' does not replace one value by another");
      if (!rule.first_ops.contains(std::string_view(value->producer->operation.name))) continue;
      core::Matcher matcher(rule, false);
      const bool is_found = matcher.match_at(Value(value), [&] {
        const Values built = core::build_replacement(matcher, {}).values;
        if (!built.empty()) *replacement = built[0].handle();
        return !built.empty();
      });
      if (is_found) return;
    }
  });
}
