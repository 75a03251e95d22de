// Recipes from an executable, which gets an operator as JSON and replies with a composite kernel.
#pragma once

#include <fusewright/plugin.hpp>
#include <unordered_map>

namespace fusewright::expander {

// `External` stands in a graph for an operator that no plugin defines.
void register_external_operator(const Registry& registry);
inline bool is_external(Node node) { return node.op() == "External"; }
// For an External node, the operator that it stands for.
std::string operator_name(Node node);

class ExternalRecipes {
public:
  explicit ExternalRecipes(PassContext context);

  bool is_configured() const { return !executable_.empty(); }
  // Replaces the node, or keeps it with a remark that says why. If the executable fails on an
  // External node, which has no other way to run, that is an error.
  void expand(Node node);

private:
  struct Reply {
    std::string json;
    std::string failure;
  };

  const std::string& ask(const std::string& request);

  PassContext context_;
  std::string executable_;
  double timeout_seconds_;
  std::unordered_map<std::string, Reply> replies_;  // By request, so equal operators ask once.
};

}  // namespace fusewright::expander
