// A buffer-fusion pattern that is no chain: x * Sigmoid(x). The pass only labels; ub_pattern_fusion
// checks for cycles and room, and makes the kernel.
#include <fusewright/plugin.hpp>

namespace {
namespace fw = fusewright;

void label_gates(fw::Graph graph, fw::PassContext /*context*/) {
  for (const fw::Node product : graph.nodes("Mul")) {
    const auto gate = product.input(1).producer("Sigmoid");
    if (!gate || gate->input(0) != product.input(0)) continue;
    if (gate->labels().has("fusion_id") || product.labels().has("fusion_id")) continue;

    const int64_t id = graph.labels().get_int("last_fusion_id", 0) + 1;
    graph.labels().set("last_fusion_id", id);
    gate->labels().set("fusion_id", id);
    product.labels().set("fusion_id", id);
  }
}
}  // namespace

FUSEWRIGHT_PLUGIN(registry) {
  registry.add_pass("gate_pattern", "Label x * Sigmoid(x) for buffer fusion", label_gates);
}
