// splitter: takes the regions apart, and merges their nodes again wherever the backend's price for
// one kernel is below its price for the parts.
#include <ranges>
#include <set>

#include "copies.hpp"
#include "operands.hpp"
#include "passes.hpp"
#include "steps.hpp"

namespace splitter {
namespace {

// A multiple of most small numbers, so that operands which repeat give equal parts.
constexpr size_t kConcatPart = 60;

// A Concat that outweighs a whole kernel becomes a tree of them. Says whether there was one.
bool cut_wide_concats(fw::Graph body, int64_t max_nodes, fw::PassContext context) {
  const size_t limit = std::max(kConcatPart, static_cast<size_t>(max_nodes));
  bool changed = false;
  for (const fw::Node concat : body.nodes("Concat")) {
    if (concat.input_count() <= limit) continue;
    fw::Values operands = concat.inputs();
    while (operands.size() > limit) {
      fw::Values parts;
      for (auto first = operands.begin(); first != operands.end();) {
        const auto last = first + std::min<int64_t>(kConcatPart, operands.end() - first);
        parts.push_back(body.add("Concat", fw::Values(first, last), concat.attrs()));
        first = last;
      }
      operands = std::move(parts);
    }
    context.remark(concat, fw::allow("cut into parts: its operands are over splitter.max_nodes"));
    body.replace_uses(concat.output(), body.add("Concat", operands, concat.attrs()));
    changed = true;
  }
  return changed;
}

Regions take_regions_apart(fw::Graph graph, int64_t max_nodes, fw::PassContext context) {
  Regions regions;
  int count = 0;
  for (fw::Node region : graph.nodes("Fused")) {
    if (is_pinned(region)) {
      context.remark(region, fw::refuse("left whole: it is labelled skip"));
      continue;
    }
    // Fusing again puts each new part right after its operands, where one piece can take both.
    if (cut_wide_concats(region.body(), max_nodes, context)) region = graph.fuse({region});
    ++count;
    for (const fw::Node node : graph.expand(region)) {
      if (!is_constant(node)) regions[node] = count;
    }
  }
  graph.remove_dead();
  return regions;
}

// A broadcast or a view of a constant is free in each reader, and a tie between them if shared.
// A contraction must also see its weights through their views, to pack them ahead of the run.
void copy_free_views(fw::Graph graph, Regions& regions, fw::PassContext context) {
  NodeTable<char> is_free;
  fw::Nodes views;
  for (const fw::Node node : graph.nodes()) {
    if (regions.get(node) == 0 || !is_view(node)) continue;
    const auto source = node.input(0).producer();
    is_free[node] =
        node.op() == "Broadcast" || (source && (is_constant(*source) || is_free.get(*source) != 0));
    if (is_free[node] != 0) views.push_back(node);
  }
  for (const PrivateCopy& made : copy_for_each_consumer(views, context)) {
    const int region = regions.get(made.consumer);
    regions[made.copy] = region != 0 ? region : regions.get(made.original);
  }
}

void choose_kernels(Partition& partition, fw::Graph graph, fw::PassContext context) {
  merge_single_use_trees(partition);
  merge_contraction_free_regions(partition);
  merge_pairs(partition, Links::Private);
  merge_sets(partition);
  if (merge_pairs(partition, Links::All)) merge_sets(partition);
  if (recompute_cheap_values(partition, graph, context)) merge_pairs(partition, Links::All);
  if (merge_siblings(partition, context)) merge_pairs(partition, Links::All);
}

// One remark for each pair of neighbours that stay apart.
void explain_borders(Partition& partition, fw::PassContext context) {
  std::set<std::pair<size_t, size_t>> explained;
  for (const Link& link : partition.links()) {
    Kernel* producer = partition.kernel_of(link.producer);
    Kernel* consumer = partition.kernel_of(link.consumer);
    if (consumer->only_reshapes || !explained.emplace(producer->id, consumer->id).second) continue;
    const fw::Decision decision = partition.judge({producer, consumer}).decision;
    context.remark(link.consumer,
                   fw::refuse("not fused with the ", link.producer.op(), " that it reads: ",
                              decision ? "the search ended first" : decision.reason));
  }
}

// Leaves out the Reshapes at the kernel's borders, which are free views outside. One at the start
// stays if the backend learns from it that two operands are one, or that an operand is constant.
fw::Nodes without_border_reshapes(const Kernel& kernel, NodeTable<const Kernel*>& homes) {
  const auto is_inside = [&](fw::Node node) { return node && homes.get(node) == &kernel; };
  const auto reads_inside = [&](fw::Value value) {
    return std::ranges::count_if(value.uses(), is_inside, &fw::Use::node);
  };
  constexpr size_t kFewUses = 16;  // Counting the readers of a hub in each would be quadratic.
  for (const fw::Node node : kernel.nodes) homes[node] = &kernel;
  for (const fw::Node node : kernel.nodes | std::views::reverse) {
    if (is_reshape(node) && reads_inside(node.output()) == 0) homes[node] = nullptr;
  }
  for (const fw::Node node : kernel.nodes) {
    if (!is_reshape(node) || !is_inside(node)) continue;
    const fw::Value source = node.input(0);
    if (is_constant(source) || is_inside(source.producer().value_or(fw::Node()))) continue;
    if (source.use_count() <= kFewUses && reads_inside(source) == 1) homes[node] = nullptr;
  }
  fw::Nodes nodes = kernel.nodes;
  std::erase_if(nodes, [&](fw::Node node) { return !is_inside(node); });
  return nodes;
}

void emit_kernels(Partition& partition, fw::Graph graph, fw::PassContext context) {
  NodeTable<const Kernel*> homes;
  std::vector<fw::Nodes> kernels;
  for (Kernel* kernel : partition.kernels()) {
    if (kernel->only_reshapes) continue;
    const fw::Node last = kernel->nodes.back();
    if (!kernel->opaque) {
      const fw::Price& price = partition.price(kernel);
      if (!price.possible) {
        context.remark(last, fw::refuse("the backend declines it: ", price.possible.reason));
        continue;
      }
      context.remark(last, fw::allow("ends a kernel of ", kernel->nodes.size(),
                                     " node(s), priced at ", microseconds(price.seconds)));
    }
    kernels.push_back(without_border_reshapes(*kernel, homes));
  }
  for (const fw::Nodes& nodes : kernels) graph.fuse(nodes);
}

}  // namespace

void split_kernels(fw::Graph graph, fw::PassContext context) {
  const Options options{.stitch = context.options().get_bool("stitch"),
                        .recompute = context.options().get_bool("recompute"),
                        .siblings = context.options().get_bool("siblings"),
                        .max_nodes = positive_option(context, "max_nodes")};
  Regions regions = take_regions_apart(graph, options.max_nodes, context);
  if (options.stitch && context.options().get_bool("attention"))
    fuse_attention(graph, regions, context);
  copy_free_views(graph, regions, context);
  const std::vector<Widening> widenings = separate_widenings(graph, regions);
  Partition partition(graph, regions, options, context);
  merge_widenings(partition, widenings, context);
  choose_kernels(partition, graph, context);
  explain_borders(partition, context);
  emit_kernels(partition, graph, context);
}

}  // namespace splitter
