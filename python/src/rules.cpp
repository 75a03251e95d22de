// Rewrite rules. The package turns Python functions into their text.
#include <fusewright/rewrite.hpp>

#include "handles.hpp"
#include "plugins.hpp"

namespace fusewright::python {
namespace {

size_t apply_rules(const Rules& rules, const HeldGraph& graph,
                   const std::optional<Held<PassContext>>& context) {
  return rules.apply(graph.get(), context ? context->get() : PassContext(nullptr));
}

nb::list check_rules(const Rules& rules) {
  const Host host = new_host();
  nb::list verdicts;
  for (const RuleVerdict& verdict : rules.check(host.handle()))
    verdicts.append(nb::make_tuple(verdict.rule, verdict.passed, verdict.report));
  return verdicts;
}

}  // namespace

void bind_rules(nb::module_& module) {
  nb::class_<Rules>(module, "Rules", "Rewrite rules, read from their text.")
      .def(
          "__init__",
          [](Rules* self, const std::string& source, const std::string& origin) {
            new (self) Rules(source, {}, origin);
          },
          "text"_a, "origin"_a = "<rules>")
      .def("apply", apply_rules, "graph"_a, "context"_a.none() = nb::none(),
           "Rewrite until no rule applies, and say how often one did. With no context, inexact "
           "rules run too.")
      .def("check", check_rules,
           "Test each rule on the interpreter. Gives its name, whether it passed, and a report.");
}

}  // namespace fusewright::python
