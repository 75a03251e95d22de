#include <fusewright/saved.hpp>

#include "passes.hpp"

namespace fw = fusewright;

FUSEWRIGHT_PLUGIN(registry) {
  fw::declare_cacheable(registry);
  const fw::Option separate{
      "separate", false, "Make the Cleans in an earlier launch even where that is priced higher"};
  registry.add_pass({
      .name = "atomic_clean",
      .summary = "Turn sums that many cores add into to Accumulate over a Clean buffer",
      .run = atomic_clean::accumulate_final_sums,
      .options = {separate},
      .after = {"cluster", "splitter"},
      .order_reason = "only a finished kernel shows which sums its cores share",
  });
  registry.add_pass({
      .name = "stitch_atomic_clean",
      .summary = "Merge a sum over many cores with its readers, across a barrier",
      .run = atomic_clean::stitch_across_barriers,
      .options = {separate, {"max_nodes", 256, "The most nodes in one kernel"}},
      .after = {"cluster", "splitter"},
      .order_reason =
          "it joins finished kernels, which the splitter would cut at the barrier again",
  });
}
