#include <fusewright/saved.hpp>

#include "external.hpp"
#include "passes.hpp"

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::declare_cacheable(registry, {}, {"external"});
  using namespace fusewright::expander;
  const std::vector<std::string> none;
  registry.add_pass({
      .name = "expander",
      .summary = "Replace big operators by the primitives of their recipes",
      .run = expand_operators,
      .options =
          {
              {"enable_ops", none, "Also offer these host-function operators to `external`"},
              {"disable_ops", none, "Leave these operators whole"},
              {"only_ops", none, "Expand these operators alone; the other two lists are ignored"},
              {"external", "", "An executable that gives recipes for operators without one"},
              {"external_timeout", 10.0, "The seconds that the executable may take for a recipe"},
          },
      .aliases = {"graph_kernel_expander"},
  });
  registry.add_pass({
      .name = "complex_expander",
      .summary = "Turn complex arithmetic into real arithmetic, and keep chains of it in parts",
      .run = expand_complex,
      .aliases = {"graph_kernel_complex_expander"},
  });
  register_external_operator(registry);
}
