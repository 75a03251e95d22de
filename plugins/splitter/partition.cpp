#include "partition.hpp"

#include <unordered_map>

namespace splitter {
namespace {

// Of the part with the least traffic.
constexpr int64_t kBytesForEachSaved = 4;

// A view is free, so taking it into a kernel gains nothing; but it opens the way to what is behind.
constexpr double kSlackForViews = 0.02;

std::vector<size_t> key_of(const Kernels& parts) {
  std::vector<size_t> ids;
  ids.reserve(parts.size());
  for (const Kernel* part : parts) ids.push_back(part->id);
  std::ranges::sort(ids);
  return ids;
}

fw::Nodes one_node_of_each(const Kernels& parts) {
  fw::Nodes nodes;
  nodes.reserve(parts.size());
  for (const Kernel* part : parts) nodes.push_back(part->nodes.front());
  return nodes;
}

// Whether one of `nodes`, which come producers first, spreads a reduction among them out again.
bool broadcasts_a_reduction(const fw::Nodes& nodes) {
  std::unordered_map<fw::Value, int64_t> reduced_elements;
  for (const fw::Node node : nodes) {
    const fw::Value result = node.output();
    for (const fw::Value operand : node.inputs()) {
      const auto found = reduced_elements.find(operand);
      if (found == reduced_elements.end()) continue;
      const int64_t elements = found->second;
      if (hinted_elements(result) > elements) return true;
      reduced_elements[result] = elements;
    }
    if (node.op_class() == fw::OpClass::Reduction)
      reduced_elements[result] = hinted_elements(result);
  }
  return false;
}

}  // namespace

Partition::Partition(fw::Graph graph, const Regions& regions, const Options& options,
                     fw::PassContext context)
    : graph_(graph), options_(options), prices_(context) {
  for (const fw::Node node : graph.nodes()) {
    if (const int region = regions.get(node)) add_kernel({node}, region);
  }
  reread();
}

void Partition::reread() {
  nodes_ = graph_.nodes();
  std::erase_if(nodes_, [&](fw::Node node) { return kernel_of(node) == nullptr; });
  links_.clear();
  for (size_t i = 0; i < nodes_.size(); ++i) {
    const fw::Node node = nodes_[i];
    positions_[node] = i;
    for (size_t slot = 0; slot < node.input_count(); ++slot) {
      const fw::Value operand = node.input(slot);
      const auto producer = operand.producer();
      const Kernel* source = producer ? kernel_of(*producer) : nullptr;
      if (source != nullptr && source->region == kernel_of(node)->region)
        links_.push_back({operand, *producer, node});
    }
  }
  groups_.emplace(graph_);
  for (Kernel& kernel : kernels_) {
    std::erase_if(kernel.nodes, [](fw::Node node) { return !node.graph(); });
    if (kernel.nodes.size() < 2) continue;
    std::ranges::sort(kernel.nodes, {}, [&](fw::Node node) { return position(node); });
    if (!groups_->merge(kernel.nodes))
      throw fw::Error(fw::ErrorKind::Internal, "recomputing made a cycle among kernels");
  }
}

Kernel* Partition::add_kernel(fw::Nodes nodes, int region) {
  Kernel& kernel = kernels_.emplace_back();
  kernel.id = kernels_.size() - 1;
  kernel.region = region;
  for (const fw::Node node : nodes) {
    owners_[node] = &kernel;
    kernel.weight += weight_of(node);
    kernel.contracts |= node.op_class() == fw::OpClass::Contraction;
    kernel.opaque |= node.op_class() == fw::OpClass::Opaque;
    kernel.only_reshapes &= is_reshape(node);
  }
  kernel.nodes = std::move(nodes);
  return &kernel;
}

void Partition::replace(Kernel* kernel, fw::Nodes nodes) {
  kernel->nodes = fw::Nodes();
  add_kernel(std::move(nodes), kernel->region);
}

Kernels Partition::kernels() {
  Kernels alive;
  for (const fw::Node node : nodes_) {
    Kernel* kernel = kernel_of(node);
    if (kernel->nodes.back() == node) alive.push_back(kernel);
  }
  return alive;
}

const std::vector<Link>& Partition::links() {
  std::erase_if(links_, [&](const Link& link) {
    return kernel_of(link.producer) == kernel_of(link.consumer);
  });
  return links_;
}

const fw::Price& Partition::price(Kernel* kernel) {
  if (!kernel->price)
    kernel->price = kernel->only_reshapes ? fw::Price() : prices_.price(kernel->nodes);
  return *kernel->price;
}

fw::Nodes Partition::nodes_of(const Kernels& parts) const {
  fw::Nodes nodes;
  for (const Kernel* part : parts)
    nodes.insert(nodes.end(), part->nodes.begin(), part->nodes.end());
  std::ranges::sort(nodes, {}, [&](fw::Node node) { return position(node); });
  return nodes;
}

fw::Decision Partition::check_structure(const Kernels& parts) const {
  int64_t weight = 0;
  for (const Kernel* part : parts) {
    if (part->opaque) return fw::refuse("a user-defined operator runs on its own");
    if (part->region != parts.front()->region) return fw::refuse("they are in different regions");
    weight += part->weight;
  }
  const merge_test::SizeLimit limit{"splitter", options_.max_nodes};
  fw::Decision legal = merge_test::is_legal(*groups_, one_node_of_each(parts), weight, limit);
  if (!legal) return legal;
  if (!options_.stitch && broadcasts_a_reduction(nodes_of(parts)))
    return fw::refuse(
        "a reduction would be broadcast in its own kernel, and splitter.stitch is off");
  return fw::allow();
}

// A price says whether there is a barrier, not how many. So beside one that a part has anyway, a
// merge that saves next to no traffic is taken to add another. It would also keep equal parts from
// sharing their code.
fw::Decision Partition::check_barrier(const Kernels& parts, const fw::Price& merged) {
  if (!merged.barrier) return fw::allow();
  bool had_barrier = false;
  int64_t bytes_apart = 0;
  int64_t least = INT64_MAX;
  for (Kernel* part : parts) {
    if (!part->only_reshapes) least = std::min(least, price(part).global_bytes);
    had_barrier = had_barrier || price(part).barrier;
    bytes_apart += price(part).global_bytes;
  }
  const auto works = std::ranges::count(parts, false, &Kernel::only_reshapes);
  const bool saves = bytes_apart - merged.global_bytes > least / kBytesForEachSaved;
  if (had_barrier && (saves || works == 1)) return fw::allow();
  if (!merged.accumulates)
    return fw::refuse("the value between them cannot stay on chip, so it would need a barrier");
  return fw::refuse("it would need a barrier, which only stitch_atomic_clean adds");
}

Verdict Partition::judge_legality(const Kernels& parts) {
  Verdict verdict{check_structure(parts)};
  if (!verdict.decision || std::ranges::all_of(parts, &Kernel::only_reshapes)) return verdict;
  verdict.price = prices_.price(nodes_of(parts));
  verdict.decision = merge_test::is_possible(verdict.price);
  if (verdict.decision) verdict.decision = check_barrier(parts, verdict.price);
  return verdict;
}

Verdict Partition::weigh(const Kernels& parts) {
  Verdict verdict = judge_legality(parts);
  if (!verdict.decision) return verdict;
  double apart = 0;
  for (Kernel* part : parts) {
    // Whatever spares a part the fallback backend is worth it.
    apart += price(part).possible ? price(part).seconds : 2 * verdict.price.seconds;
  }
  verdict.gain = apart - verdict.price.seconds;
  const bool takes_views = std::ranges::count(parts, false, &Kernel::only_reshapes) <= 1;
  verdict.decision = merge_test::is_faster(
      verdict.price, apart, takes_views ? std::optional(kSlackForViews) : std::nullopt);
  return verdict;
}

Verdict Partition::judge(const Kernels& parts) {
  if (const fw::Decision* known = refusal(parts)) return {*known};
  Verdict verdict = weigh(parts);
  if (!verdict.decision) refusals_.emplace(key_of(parts), verdict.decision);
  return verdict;
}

const fw::Decision* Partition::refusal(const Kernels& parts) const {
  const auto found = refusals_.find(key_of(parts));
  return found == refusals_.end() ? nullptr : &found->second;
}

bool Partition::merge(const Kernels& parts, const Verdict& verdict) {
  if (!groups_->merge(one_node_of_each(parts))) return false;
  add_kernel(nodes_of(parts), parts.front()->region)->price = verdict.price;
  for (Kernel* part : parts) part->nodes = fw::Nodes();
  return true;
}

bool Partition::merge_if_faster(const Kernels& parts) {
  const Verdict verdict = judge(parts);
  return verdict.decision && merge(parts, verdict);
}

}  // namespace splitter
