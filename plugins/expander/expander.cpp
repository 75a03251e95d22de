// expander: a big operator becomes the primitives of its recipe, which are then free to fuse with
// their neighbours.
#include <fusewright/c/rewrite.h>
#include <fusewright/c/session.h>

#include <algorithm>
#include <set>

#include "external.hpp"
#include "passes.hpp"

namespace fusewright::expander {
namespace {

using Names = std::set<std::string, std::less<>>;

Names known_operators(fw_host* host) {
  Names names;
  const auto collect = [](void* self, const fw_entry* entry) {
    if (std::string_view(entry->kind) == "operator") static_cast<Names*>(self)->insert(entry->name);
  };
  // A library that cannot be loaded is no concern of this pass; it only contributes no names.
  if (fw_error* error = fw_host_entries(host, nullptr, collect, &names)) fw_error_free(error);
  return names;
}

class OperatorLists {
public:
  OperatorLists(Graph graph, AttrsView options)
      : enabled_(read(graph, options, "enable_ops")),
        disabled_(read(graph, options, "disable_ops")),
        only_(read(graph, options, "only_ops")) {}

  Decision decide(Node node) const {
    if (is_pinned(node)) return refuse("it is labelled skip");
    const std::string name = operator_name(node);
    if (!only_.empty()) return only_.contains(name) ? allow() : refuse(name, " is not in only_ops");
    if (disabled_.contains(name)) return refuse(name, " is in disable_ops");
    const bool can_run_whole = node.op_class() == OpClass::Opaque && !is_external(node);
    if (can_run_whole && !enabled_.contains(name))
      return refuse(name, " has a host function of its own, and is not in enable_ops");
    return allow();
  }

private:
  // A misspelt name would silently do nothing, so it is an error. Third-party names pass, since an
  // executable's operators are in no registry.
  Names read(Graph graph, AttrsView options, const char* option) {
    const std::vector<std::string> names = options.get_strings(option);
    for (const std::string& name : names) {
      if (name.find('.') != std::string::npos) continue;
      if (known_.empty()) known_ = known_operators(graph.host());
      if (!known_.contains(name))
        fail(option, " names '", name, "', which is not an operator that can be expanded; ",
             "`fusewright plugins` lists them");
    }
    return {names.begin(), names.end()};
  }

  Names known_;
  Names enabled_;
  Names disabled_;
  Names only_;
};

}  // namespace

bool is_complex_primitive(Node node) {
  constexpr std::array kNames = {"Add", "Sub",   "Mul",  "Div",    "Neg",
                                 "Abs", "Equal", "Cast", "Reduce", "MatMul"};
  return node.op_class() == OpClass::Recipe && std::ranges::count(kNames, node.op()) > 0;
}

std::vector<Graph> with_bodies(Graph graph) {
  std::vector<Graph> graphs = {graph};
  for (size_t i = 0; i < graphs.size(); ++i)
    for (const Node fused : graphs[i].nodes("Fused"))
      if (!is_pinned(fused)) graphs.push_back(fused.body());
  return graphs;
}

void replace_nodes(Graph graph, const std::function<Nodes(Node)>& replace) {
  Nodes pending = graph.nodes();
  std::ranges::reverse(pending);
  while (!pending.empty()) {
    const Node node = pending.back();
    pending.pop_back();
    if (!node.graph()) continue;
    const Nodes added = replace(node);
    pending.insert(pending.end(), added.rbegin(), added.rend());
  }
}

void expand_operators(Graph graph, PassContext context) {
  const OperatorLists lists(graph, context.options());
  // What a later pass adds would otherwise be expanded by the host, too late to fuse.
  for (const char* fusing : {"cluster", "splitter"})
    fw_pass_repeat_for_recipes(context.handle(), fusing);
  ExternalRecipes external(context);
  const auto wanted = [&](Node node) {
    const Decision decision = lists.decide(node);
    if (!decision) context.remark(node, decision);
    return decision.allowed;
  };

  for (const Graph each : with_bodies(graph)) {
    // External recipes go first and once, so one may use native operators but cannot recurse.
    if (external.is_configured())
      for (const Node node : each.nodes())
        if (node.op_class() == OpClass::Opaque && wanted(node)) external.expand(node);
    replace_nodes(each, [&](Node node) -> Nodes {
      if (node.op_class() != OpClass::Recipe || is_complex_primitive(node) || !wanted(node))
        return {};
      context.remark(node, allow("expanded by its recipe"));
      return each.expand(node);
    });
  }
}

}  // namespace fusewright::expander
