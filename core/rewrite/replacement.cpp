#include "rewrite/replacement.hpp"

#include <algorithm>
#include <fusewright/build.hpp>

#include "ir/structure.hpp"
#include "rewrite/builder.hpp"

namespace fusewright::core {
namespace {

bool is_unread(const fw_node& node) {
  return !node.removed &&
         std::ranges::all_of(node.results, [](const fw_value& each) { return each.uses.empty(); });
}

Values ask_callback(Matcher& matcher, Callback callback) {
  const fw_match match{matcher, {}};
  for (size_t slot = 0; slot < matcher.bindings().size(); ++slot) {
    const Variable& variable = matcher.rule().variables[slot];
    if (variable.role == Variable::Role::Value || variable.name.empty()) continue;
    write_attr(match.variables, variable.name.c_str() + (variable.name[0] == '$' ? 1 : 0),
               matcher.bindings()[slot]);
  }
  Values values;
  detail::check(callback.replace(callback.self, &match, detail::collect<Value, fw_value>, &values));
  if (!values.empty() && values.size() != matcher.results().size()) {
    fail("the callback of rule '", matcher.rule().name, "' gave ", values.size(), " values for ",
         matcher.results().size(), " results");
  }
  for (const Value value : values)
    check_belongs(*match.matcher.results()[0].graph().handle(), value.handle());
  return values;
}

Replacement build_from_text(Matcher& matcher) {
  const Rule& rule = matcher.rule();
  std::vector<Datum> bindings = matcher.bindings();
  Replacement built;
  try {
    for (const Value result : matcher.results()) {
      Builder builder(rule, bindings, result.graph(), result.dtype());
      const Datum found = builder.evaluate(*rule.replacement[built.values.size()]);
      const Value value = builder.value_of(found, result.dtype());
      // A number has no shape of its own to be wrong about.
      built.values.push_back(
          std::holds_alternative<Value>(found) ? value : broadcast(value, result.extents()));
    }
    return built;
  } catch (const Unbound& unbound) {
    return {{},
            text("the replacement needs `", rule.variables[unbound.slot].name,
                 "`, which is in a part that did not match")};
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    return {{}, text("the replacement cannot be built: ", error.what())};
  }
}

}  // namespace

Replacement build_replacement(Matcher& matcher, Callback callback) {
  fw_graph& graph = *matcher.results()[0].graph().handle();
  const size_t old_count = graph.nodes.size();
  const uint64_t old_edits = graph.edits;
  Trial trial(graph.symbols.get());
  Replacement built = matcher.rule().action == Rule::Action::Callback
                          ? Replacement{ask_callback(matcher, callback), ""}
                          : build_from_text(matcher);
  for (size_t i = 0; i < built.values.size(); ++i) {
    const SymbolicType wanted = matcher.results()[i].symbolic_type();
    const SymbolicType made = built.values[i].symbolic_type();
    if (made != wanted) built = {{}, text("the replacement has the type ", made, ", not ", wanted)};
  }
  if (built.values == matcher.results()) built = {};
  if (!built.values.empty()) {
    trial.keep();
    return built;
  }
  for (size_t place = graph.nodes.size(); place-- > old_count;) {
    if (is_unread(*graph.nodes[place])) remove_node(*graph.nodes[place]);
  }
  // An attempt that left nothing must not make a `repeat` go round again.
  const uint64_t wasted = graph.edits - old_edits;
  for (fw_graph* each = &graph; each != nullptr;
       each = each->parent != nullptr ? each->parent->graph : nullptr)
    each->edits -= wasted;
  return built;
}

bool is_inexact_here(Matcher& matcher) {
  const Rule& rule = matcher.rule();
  const auto is_inexact = [&](Value value) { return rule.is_inexact_for(value.dtype()); };
  return !rule.inexact_for.empty() && std::ranges::any_of(matcher.nodes(), [&](Node node) {
    return is_inexact(node.output()) || std::ranges::any_of(node.inputs(), is_inexact);
  });
}

void check_usable(const Rule& rule, Graph graph, Callback callback) {
  if (rule.action == Rule::Action::Callback && callback.replace == nullptr) {
    fail(rule.source->place(rule.position), ": rule '", rule.name,
         "' needs '->' and a replacement");
  }
  if (rule.action == Rule::Action::Recipe && !graph.has_operator(rule.name)) {
    fail(rule.source->place(rule.position),
         ": a recipe must be known before the model is read, so ",
         "put it in a .rules file, and list that under `plugins:`");
  }
  for (const Term& term : rule.terms) {
    if (term.kind != Term::Kind::Call || graph.has_operator(term.name)) continue;
    try {
      graph.add_node(term.name, {});
    } catch (const Error& error) {
      fail(rule.source->place(term.begin), ": ", error.what());
    }
  }
}

Nodes remove_unread(Node node) {
  Nodes removed;
  for (Nodes pending{node}; !pending.empty();) {
    fw_node& next = *pending.back().handle();
    pending.pop_back();
    if (!is_unread(next)) continue;
    remove_node(next);
    removed.emplace_back(&next);
    for (const Link& operand : next.operands) {
      if (operand.value->producer != nullptr) pending.emplace_back(operand.value->producer);
    }
  }
  return removed;
}

}  // namespace fusewright::core

using namespace fusewright;

const char* fw_match_rule(const fw_match* match) { return match->matcher.rule().name.c_str(); }
const fw_attrs* fw_match_variables(const fw_match* match) { return match->variables.handle(); }

fw_value* fw_match_value(const fw_match* match, const char* name) {
  const auto& variables = match->matcher.rule().variables;
  const auto found = std::ranges::find(variables, name, &core::Variable::name);
  if (found == variables.end()) return nullptr;
  const auto* value = std::get_if<Value>(&match->matcher.bindings()[found - variables.begin()]);
  return value != nullptr ? value->handle() : nullptr;
}

fw_value* fw_match_result(const fw_match* match, size_t index) {
  const Values& results = match->matcher.results();
  return index < results.size() ? results[index].handle() : nullptr;
}

void fw_match_nodes(const fw_match* match, fw_node_sink sink, void* self) {
  for (const Node node : match->matcher.nodes()) sink(self, node.handle());
}
