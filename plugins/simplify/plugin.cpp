#include <algorithm>
#include <fusewright/saved.hpp>

#include "passes.hpp"
#include "rewriter.hpp"

namespace fusewright::simplify {
namespace {

Rules all_rules() {
  Rules rules;
  for (const auto table :
       {folding_rules, movement_rules, exact_rules, power_rules, conv_rules, fast_math_rules}) {
    const Rules more = table();
    rules.insert(rules.end(), more.begin(), more.end());
  }
  return rules;
}

std::vector<std::string> rule_names(PassContext context, const char* option, const Rules& rules) {
  std::vector<std::string> names = context.options().get_strings(option);
  for (const std::string& name : names) {
    if (std::ranges::find(rules, name, &Rule::name) != rules.end()) continue;
    std::string known;
    for (const Rule& rule : rules) known += text(known.empty() ? "" : ", ", rule.name);
    fail("option '", option, "' names the unknown rule '", name, "'; the rules are ", known);
  }
  return names;
}

void run_simplify(Graph graph, PassContext context) {
  Rules rules = all_rules();
  const std::vector<std::string> only = rule_names(context, "only_rules", rules);
  const std::vector<std::string> disabled = rule_names(context, "disable_rules", rules);
  std::erase_if(rules, [&](const Rule& rule) {
    const auto lists = [&](const auto& names) { return std::ranges::count(names, rule.name) > 0; };
    return lists(disabled) || (!only.empty() && !lists(only));
  });
  apply_rules(graph, context, rules);
}

template <Rules (*Table)()>
void run_table(Graph graph, PassContext context) {
  apply_rules(graph, context, Table());
}

}  // namespace
}  // namespace fusewright::simplify

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::declare_cacheable(registry);
  using namespace fusewright::simplify;
  const std::vector<std::string> none;
  registry.add_pass({
      .name = "simplify",
      .summary = "Fold constants, merge movement and apply algebraic identities",
      .run = run_simplify,
      .options = {{"disable_rules", none, "Rules to leave out"},
                  {"only_rules", none, "If not empty, the only rules to apply"}},
  });
  registry.add_pass("cse", "Merge nodes that compute the same value", merge_common_nodes);
  registry.add_pass("sibling_products", "Merge narrow products that share their left operand",
                    merge_sibling_products);
  registry.add_pass({
      .name = "dead_code",
      .summary = "Drop unread nodes, and unread or repeated operands and results of Fused nodes",
      .run = remove_dead_code,
      .aliases = {"eliminate_redundant_output"},
  });
  registry.add_pass({
      .name = "reorder_casts",
      .summary = "Move casts so that type-blind operators work on the narrower float type",
      .run = run_table<cast_order_rules>,
      .aliases = {"reorder_ops"},
  });
  registry.add_pass("axis_normalizer", "Drop reduced axes of length 1 and merge nested reductions",
                    run_table<axis_rules>);
  registry.add_pass("raise_reduction_precision", "Make sums of half types explicit float32 sums",
                    run_table<reduction_precision_rules>);
  registry.add_pass("optimize_assign", "Store once a kernel's result that also updates an input",
                    store_assignments_once);
  registry.add_pass({
      .name = "low_precision",
      .summary = "Pass float32 values between kernels in half precision (changes results)",
      .run = narrow_transfers,
      .options = {{"dtype", "float16", "The type that values travel in: float16 or bfloat16"}},
      .after = {"splitter"},
      .order_reason = "it narrows the values that pass between finished kernels",
  });
}
