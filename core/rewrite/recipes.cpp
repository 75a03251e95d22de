#include "rewrite/recipes.hpp"

#include <algorithm>
#include <fusewright/plugin.hpp>

#include "common/files.hpp"
#include "common/spelling.hpp"
#include "rewrite/builder.hpp"
#include "rewrite/matcher.hpp"

namespace fusewright::core {
namespace {

void bind_attrs(Matcher& matcher, AttrsView given) {
  const Rule& recipe = matcher.rule();
  Names known;
  for (const auto& [name, fallback] : recipe.defaults) {
    known.push_back(name);
    const bool is_given = given.has(name.c_str());
    if (!is_given && fallback->kind != Term::Kind::Literal && fallback->kind != Term::Kind::List)
      fail("attribute '", name, "' is missing");
    const auto variable = std::ranges::find(recipe.variables, '$' + name, &Variable::name);
    Datum found = is_given ? read_attr(given, name.c_str())
                           : Builder(recipe, matcher.bindings(), {}, {}).evaluate(*fallback);
    matcher.bindings()[variable - recipe.variables.begin()] = std::move(found);
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (std::ranges::count(known, given.name(i)) == 0)
      fail("unknown attribute '", given.name(i), "'", suggestion(given.name(i), known));
  }
}

Values run_recipe(const Rule& recipe, Graph graph, const Values& operands, AttrsView attrs) {
  const auto most = std::ssize(recipe.pattern);
  const auto least = most - std::ranges::count(recipe.pattern, true, &Term::is_optional);
  if (std::ssize(operands) < least || std::ssize(operands) > most)
    fail("the number of operands must be ", least, least < most ? text(" to ", most) : "");
  Matcher matcher(recipe);
  try {
    bind_attrs(matcher, attrs);
    if (!matcher.match_operands(operands)) decline(matcher.near_miss().reason);
    const DType usual = operands.empty() ? DType::Float32 : operands[0].dtype();
    Builder builder(recipe, matcher.bindings(), graph, usual);
    Values results;
    for (const Term* term : recipe.replacement)
      results.push_back(builder.value_of(builder.evaluate(*term), usual));
    return results;
  } catch (const Unbound& unbound) {
    fail("the recipe needs `", recipe.variables[unbound.slot].name, "`, which was not given");
  }
}

}  // namespace

std::shared_ptr<const void> register_recipes(fw_registry* registry, const std::string& path) {
  const auto rules = std::make_shared<const std::vector<RuleRef>>(
      parse_rules(read_file(path, "rules", kLargestRuleText), path));
  detail::check(fw_registry_require(registry, FW_API_VERSION));
  for (const RuleRef& rule : *rules) {
    if (rule->action != Rule::Action::Recipe) continue;
    const std::string summary = "A recipe from " + file_name_of(path);
    auto def = detail::named<fw_operator_def>(rule->name, summary);
    def.self = const_cast<Rule*>(rule.get());
    def.recipe = [](void* self, fw_graph* graph, fw_value* const* operands, size_t count,
                    const fw_attrs* attrs, fw_value_sink result, void* result_self) {
      return detail::guarded([&] {
        for (const Value value :
             run_recipe(*static_cast<const Rule*>(self), Graph(graph),
                        detail::wrap_all<Value>(operands, count), AttrsView(attrs)))
          result(result_self, value.handle());
      });
    };
    detail::check(fw_registry_add_operator(registry, &def));
  }
  return rules;
}

}  // namespace fusewright::core
