#include <fusewright/saved.hpp>

#include "passes.hpp"

namespace fw = fusewright;

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::declare_cacheable(registry);
  registry.add_pass({
      .name = "shape_ops_splitter",
      .summary = "Give each consumer of a shared shape operator a copy of its own",
      .run = splitter::split_shape_ops,
      .options = {{"ops", std::vector<std::string>{"Reshape"}, "The operators to copy"}},
      .after = {"cluster"},
      .order_reason = "it works inside the regions that cluster forms",
  });
  registry.add_pass({
      .name = "splitter",
      .summary = "Cut each region into the kernels that the backend prices lowest",
      .run = splitter::split_kernels,
      .options = {{"stitch", true, "Let a kernel broadcast the result of its own reduction"},
                  {"attention", false, "Make each attention one kernel, whatever its price"},
                  {"recompute", true, "Repeat cheap producers in the kernels that read them"},
                  {"siblings", true, "Merge kernels that read the same large value"},
                  {"max_nodes", 256, "The most nodes in one kernel"}},
      .aliases = {"graph_kernel_splitter"},
      .after = {"cluster", "shape_ops_splitter"},
      .order_reason = "it cuts the regions that cluster forms and shape_ops_splitter loosens",
  });
  registry.add_pass({
      .name = "parallel_fusion",
      .summary = "Pack small independent kernels into one launch",
      .run = splitter::pack_independent_kernels,
      .options = {{"max_kernels", 8, "The most kernels in one launch"},
                  {"max_nodes", 256, "The most nodes in one launch"},
                  {"small_launches", 8,
                   "A kernel is small if it takes at most this many launches' time"}},
      .after = {"splitter"},
      .order_reason = "it packs finished kernels, which the splitter would take apart again",
  });
}
