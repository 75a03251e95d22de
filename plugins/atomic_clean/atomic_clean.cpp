// atomic_clean: a sum with few results cannot keep all cores busy unless each adds its own part
// into the result, which must then start from zero.
#include "accumulators.hpp"
#include "passes.hpp"

namespace atomic_clean {

void accumulate_final_sums(fw::Graph graph, fw::PassContext context) {
  Accumulators accumulators(graph, context);
  for (const fw::Node kernel : kernels_of(graph)) {
    // A sum that its own kernel reads is stitched, or is for stitch_atomic_clean.
    fw::Nodes sums = kernel.body().nodes();
    std::erase_if(sums, [](fw::Node node) { return !is_sum(node) || is_read_in_its_graph(node); });
    accumulators.rewrite(kernel, sums);
  }
  accumulators.share_launch();
}

}  // namespace atomic_clean
