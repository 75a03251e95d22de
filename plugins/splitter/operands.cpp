#include "operands.hpp"

#include "copies.hpp"

namespace splitter {
namespace {

constexpr int kMaxWideningNodes = 40;
// A barrier is worth it for a kernel that is this much quicker than its parts.
constexpr double kGainForBarrier = 1.25;

bool is_byte(fw::DType dtype) { return dtype == fw::DType::UInt8 || dtype == fw::DType::Int8; }

class WideningFinder {
public:
  WideningFinder(fw::Node contraction, Regions& regions) : regions_(regions), found_{contraction} {}

  std::optional<Widening> separate() {
    const fw::Node contraction = found_.contraction;
    const fw::Value weights = contraction.input(1);
    int64_t bytes = 0;
    const bool is_narrow = is_made_of_constants(weights, bytes) && bytes < hinted_bytes(weights);
    if (is_narrow) take_all(contraction, 1, found_.of_weights);
    if (weights.dtype() == fw::DType::Int32) {
      take_centred(contraction, 0);
      if (!is_narrow) take_centred(contraction, 1);
    } else if (is_narrow && is_scaled_by_blocks(contraction.input(0))) {
      take_scaled(contraction, 0);
    }
    if (found_.of_weights.empty() && found_.of_data.empty()) return std::nullopt;
    return found_;
  }

private:
  // Null unless a region has it.
  fw::Node maker_of(fw::Value value) const {
    const auto producer = value.producer();
    return producer && regions_.get(*producer) != 0 && !is_pinned(*producer) ? *producer
                                                                             : fw::Node();
  }

  bool is_made_of_constants(fw::Value value, int64_t& bytes) {
    if (is_constant(value)) {
      bytes += hinted_bytes(value);
      return true;
    }
    const fw::Node node = maker_of(value);
    if (!node || ++visited_ > kMaxWideningNodes) return false;
    return (is_view(node) || node.op_class() == fw::OpClass::Elementwise) &&
           std::ranges::all_of(node.inputs(),
                               [&](fw::Value input) { return is_made_of_constants(input, bytes); });
  }

  // The node whose first operand leads on to a Cast of bytes.
  bool widens_bytes(fw::Value value, bool may_shift) const {
    fw::Node node = maker_of(value);
    for (int depth = 0; node && depth < kMaxWideningNodes; ++depth) {
      const std::string_view op = node.op();
      if (op == "Cast" && is_byte(node.input(0).dtype())) return true;
      if (!is_view(node) && !(may_shift && (op == "Sub" || op == "Add" || op == "Pad"))) break;
      node = maker_of(node.input(0));
    }
    return false;
  }

  bool is_scaled_by_blocks(fw::Value value) const {
    fw::Node node = maker_of(value);
    while (node && is_view(node)) node = maker_of(node.input(0));
    if (!node || node.op() != "Mul") return false;
    const size_t slot = widens_bytes(node.input(0), false) ? 0 : 1;
    return widens_bytes(node.input(slot), false) && hinted_elements(node.input(1 - slot)) > 1;
  }

  // The maker of that operand, or a copy of it if others read it too.
  fw::Node take(fw::Node reader, size_t slot, fw::Nodes& nodes) {
    fw::Node node = *reader.input(slot).producer();
    const int region = regions_.get(found_.contraction);
    if (node.output().use_count() > 1 || regions_.get(node) != region) {
      node = copy_node(node, node.inputs());
      reader.set_input(slot, node.output());
      regions_[node] = region;
    }
    nodes.push_back(node);
    return node;
  }

  void take_all(fw::Node reader, size_t slot, fw::Nodes& nodes) {
    if (is_constant(reader.input(slot))) return;
    const fw::Node node = take(reader, slot, nodes);
    for (size_t i = 0; i < node.input_count(); ++i) take_all(node, i, nodes);
  }

  void take_centred(fw::Node reader, size_t slot) {
    if (!widens_bytes(reader.input(slot), true)) return;
    const fw::Node node = take(reader, slot, found_.of_data);
    for (size_t i = 0; node.op() != "Cast" && i < node.input_count(); ++i) take_centred(node, i);
  }

  void take_scaled(fw::Node reader, size_t slot) {
    const fw::Node node = take(reader, slot, found_.of_data);
    if (is_view(node)) return take_scaled(node, 0);
    take_centred(node, widens_bytes(node.input(0), false) ? 0 : 1);
  }

  Regions& regions_;
  Widening found_;
  int visited_ = 0;
};

bool merge_whole(Partition& partition, const fw::Nodes& nodes, fw::PassContext context) {
  Kernels parts;
  for (const fw::Node node : nodes) parts.push_back(partition.kernel_of(node));
  const Verdict verdict = partition.judge_legality(parts);
  if (verdict.decision) return partition.merge(parts, verdict);
  if (!verdict.price.possible || !verdict.price.barrier || !context.target().grid_barrier)
    return false;
  double apart = 0;
  for (Kernel* part : parts) apart += partition.price(part).seconds;
  return kGainForBarrier * verdict.price.seconds < apart && partition.merge(parts, verdict);
}

}  // namespace

std::vector<Widening> separate_widenings(fw::Graph graph, Regions& regions) {
  std::vector<Widening> widenings;
  for (const fw::Node node : graph.nodes()) {
    if (node.op_class() != fw::OpClass::Contraction || regions.get(node) == 0) continue;
    if (std::optional<Widening> found = WideningFinder(node, regions).separate())
      widenings.push_back(std::move(*found));
  }
  if (!widenings.empty()) graph.remove_dead();
  return widenings;
}

void merge_widenings(Partition& partition, const std::vector<Widening>& widenings,
                     fw::PassContext context) {
  for (const Widening& widening : widenings) {
    fw::Nodes weights = widening.of_weights;
    weights.push_back(widening.contraction);
    fw::Nodes all = weights;
    all.insert(all.end(), widening.of_data.begin(), widening.of_data.end());
    const bool has_both = !widening.of_weights.empty() && !widening.of_data.empty();
    if (merge_whole(partition, all, context)) continue;
    if (has_both && merge_whole(partition, weights, context)) continue;
    context.remark(widening.contraction,
                   fw::refuse("the backend takes no kernel with all of its operands' widening"));
  }
}

}  // namespace splitter
