// Rewrite rules in C++. c/rewrite.h has the contracts, and docs/rules.md the language.
//
//   FUSEWRIGHT_PLUGIN(registry) {
//     fusewright::add_rules(registry, "drop_negations", "Cancel Neg", "rule twice: --x -> x");
//   }
#pragma once

#include <fusewright/c/rewrite.h>

#include <functional>
#include <fusewright/plugin.hpp>
#include <memory>

namespace fusewright {

class Match {
public:
  explicit Match(const fw_match* handle) : handle_(handle) {}

  std::string_view rule() const { return fw_match_rule(handle_); }
  bool has(const char* name) const { return fw_match_value(handle_, name) != nullptr; }
  Value operator[](const char* name) const {
    if (!has(name)) fail("the match of rule '", rule(), "' has no value '", name, "'");
    return Value(fw_match_value(handle_, name));
  }
  AttrsView variables() const { return AttrsView(fw_match_variables(handle_)); }
  Value result(size_t index = 0) const { return Value(fw_match_result(handle_, index)); }
  Graph graph() const { return result().graph(); }
  Nodes nodes() const {
    Nodes list;
    fw_match_nodes(handle_, detail::collect<Node, fw_node>, &list);
    return list;
  }

private:
  const fw_match* handle_;
};

// One value for each result of the pattern, or none to leave the match alone.
using Replacer = std::function<Values(const Match& match)>;

struct RuleVerdict {
  std::string rule;
  bool passed = false;
  std::string report;
};

// Copies refer to the same list.
class Rules {
public:
  Rules() = default;
  // `replace` serves the rules that have no arrow.
  explicit Rules(std::string_view source, Replacer replace = {},
                 const std::string& origin = "<rules>")
      : replace_(std::move(replace)) {
    add(source, origin);
  }

  void add(std::string_view source, const std::string& origin) const {
    detail::check(fw_rules_add(handle(), source.data(), source.size(), origin.c_str()));
  }

  // Gives how often a rule fired.
  size_t apply(Graph graph, PassContext context = PassContext(nullptr)) const {
    size_t fired = 0;
    detail::check(
        fw_rules_apply(handle(), graph.handle(), context.handle(), replacer(), self(), &fired));
    return fired;
  }
  // Null if no rule of that name matches there.
  Value replacement(const char* rule, Value value) const {
    fw_value* found = nullptr;
    detail::check(fw_rules_replacement(handle(), rule, value.handle(), &found));
    return Value(found);
  }
  std::vector<RuleVerdict> check(fw_host* host) const {
    std::vector<RuleVerdict> list;
    const auto sink = [](void* to, const char* rule, bool passed, const char* report) {
      static_cast<std::vector<RuleVerdict>*>(to)->push_back({rule, passed, report});
    };
    detail::check(fw_rules_check(handle(), host, replacer(), self(), sink, &list));
    return list;
  }

  fw_rules* handle() const { return handle_.get(); }

private:
  void* self() const { return const_cast<Replacer*>(&replace_); }
  fw_replacer replacer() const {
    if (!replace_) return nullptr;
    return [](void* self, const fw_match* match, fw_value_sink result, void* result_self) {
      return detail::guarded([&] {
        for (const Value value : (*static_cast<Replacer*>(self))(Match(match)))
          result(result_self, value.handle());
      });
    };
  }

  std::shared_ptr<fw_rules> handle_{fw_rules_new(), fw_rules_free};
  Replacer replace_;
};

// The options that Rules::apply reads of its pass.
inline std::vector<Option> rule_options() {
  return {{"allow", std::vector<std::string>(), "Inexact rules that may run without fast_math"},
          {"check", false, "Test the rules first, and fail if one is refuted"}};
}

// Registers a pass that applies the rules.
inline void add_rules(const Registry& registry, const std::string& name, const std::string& summary,
                      std::string_view source, Replacer replace = {}) {
  // A library is never unloaded, so its rules stay too. Each holds the one before it.
  struct Kept {
    Rules rules;
    const Kept* earlier;
  };
  static const Kept* latest = nullptr;
  auto* kept = new Kept{Rules(source, std::move(replace), name), nullptr};
  kept->earlier = __atomic_exchange_n(&latest, kept, __ATOMIC_RELAXED);
  const std::vector<Option> declared = rule_options();
  const auto options = detail::c_options(declared);
  auto def = detail::named<fw_pass_def>(name, summary);
  def.options = options.data();
  def.option_count = options.size();
  def.self = &kept->rules;
  def.run = [](void* self, fw_graph* graph, fw_pass_context* context) {
    return detail::guarded(
        [&] { static_cast<Rules*>(self)->apply(Graph(graph), PassContext(context)); });
  };
  detail::check(fw_registry_add_pass(registry.handle(), &def));
}

}  // namespace fusewright
