#include "accumulators.hpp"

#include <algorithm>

namespace atomic_clean {
namespace {

// Keeps a launch's results within what any device takes as parameters.
constexpr size_t kMaxCleansInLaunch = 256;

bool is_clean(fw::Node node) { return node.op() == "Clean"; }

// Whether every element is +0, which is what a Clean holds.
bool is_zeros(fw::Value value) {
  for (auto node = value.producer(); node && (node->op() == "Broadcast" || node->op() == "Reshape");
       node = value.producer())
    value = node->input(0);
  const fw::Tensor tensor = value.constant();
  if (!tensor) return false;
  const std::span bytes(tensor.data<const char>(), static_cast<size_t>(tensor.bytes()));
  return std::ranges::all_of(bytes, [](char byte) { return byte == 0; });
}

// Cores share out the outermost axis first, so a sum over it has a part on each.
bool reduces_outermost_axis(fw::Node sum) {
  const fw::Shape dims = sum.input(0).hinted_type().shape;
  const auto outermost = std::ranges::find_if(dims, [](int64_t extent) { return extent > 1; });
  const fw::Ints axes = sum.attrs().get_ints("axes");
  return std::ranges::find(axes, outermost - dims.begin()) != axes.end();
}

void start_from_clean(fw::Node sum) {
  const fw::Graph body = sum.graph();
  const fw::Value total = sum.output();
  const fw::Node clean =
      body.add_node("Clean", {}, {{"dtype", total.dtype()}, {"shape", total.extents()}});
  for (const std::string& source : sum.sources()) clean.add_source(source);
  if (sum.op() == "Scatter") {
    sum.set_input(0, clean.output());
    return;
  }
  body.replace_uses(total, body.add("Accumulate", {clean.output(), sum.input(0)},
                                    {{"axes", sum.attrs().get_ints("axes")}}));
}

// A copy of `body` in which `sums` are rewritten.
fw::OwnedGraph rewritten(fw::Graph body, const fw::Nodes& sums) {
  fw::OwnedGraph trial = body.clone();
  const fw::Nodes originals = body.nodes();
  const fw::Nodes twins = trial.nodes();
  for (size_t i = 0; i < originals.size(); ++i) {
    if (std::ranges::find(sums, originals[i]) != sums.end()) start_from_clean(twins[i]);
  }
  trial.remove_dead();
  return trial;
}

}  // namespace

fw::Nodes kernels_of(fw::Graph graph) {
  fw::Nodes kernels = graph.nodes("Fused");
  std::erase_if(kernels, [](fw::Node node) { return node.labels().get_bool("skip", false); });
  return kernels;
}

fw::Nodes work_of(fw::Graph body) {
  fw::Nodes nodes = body.nodes();
  std::erase_if(nodes, [](fw::Node node) { return node.op() == "Constant"; });
  return nodes;
}

bool is_sum(fw::Node node) {
  return (node.op() == "Reduce" || node.op() == "Scatter") &&
         node.attrs().get_string("kind") == "sum";
}

bool is_read_in_its_graph(fw::Node node) {
  return std::ranges::any_of(node.output().uses(), [](const fw::Use& use) { return !!use.node; });
}

Accumulators::Accumulators(fw::Graph graph, fw::PassContext context)
    : graph_(graph), context_(context) {}

fw::Decision Accumulators::qualifies(fw::Node sum, const fw::Price& kernel) const {
  if (sum.op() == "Scatter") {
    if (!is_zeros(sum.input(0)))
      return fw::refuse("it adds into a value that is not all zeros, so there is nothing to clean");
  } else if (!kernel.accumulates ||
             !(reduces_outermost_axis(sum) || context_.price({sum}).accumulates)) {
    return fw::refuse("one core finishes each of its results");
  }
  if (!fw::is_float(sum.output().dtype())) return fw::refuse("it is not a sum of floats");
  if (!context_.target().atomics) return fw::refuse("the target has no atomic addition");
  if (context_.settings().get_bool("deterministic", false))
    return fw::refuse("atomic additions come in any order, and deterministic is on");
  return fw::allow();
}

void Accumulators::rewrite(fw::Node kernel, const fw::Nodes& sums) {
  const auto keep = [&](fw::Node sum, const std::string& why) {
    context_.remark(sum, fw::refuse("stays a plain ", sum.op(), ": ", why));
  };
  if (sums.empty()) return;
  const fw::Price before = context_.price({kernel});
  fw::Nodes chosen;
  for (const fw::Node sum : sums) {
    const fw::Decision decision = before.possible ? qualifies(sum, before) : before.possible;
    if (decision) chosen.push_back(sum);
    if (!decision) keep(sum, decision.reason);
  }
  if (chosen.empty()) return;

  const fw::OwnedGraph trial = rewritten(kernel.body(), chosen);
  fw::Nodes work = work_of(trial);
  const fw::Price inside = context_.price(work);
  std::erase_if(work, is_clean);
  const fw::Price outside = context_.price(work);
  const bool fits_inside = inside.possible && (before.barrier || !inside.barrier) &&
                           !context_.options().get_bool("separate");
  if (!fits_inside && !outside.possible) {
    for (const fw::Node sum : chosen) keep(sum, "the backend declines: " + outside.possible.reason);
    return;
  }
  const bool stays_inside =
      fits_inside &&
      (!outside.possible || inside.seconds <= outside.seconds + context_.target().launch_seconds);
  for (const fw::Node sum : chosen) {
    context_.remark(sum, fw::allow("accumulates into a Clean made ",
                                   stays_inside ? "in the same kernel" : "by an earlier launch"));
    start_from_clean(sum);
  }
  kernel.body().remove_dead();
  if (!stays_inside) move_cleans_out(kernel);
}

void Accumulators::move_cleans_out(fw::Node kernel) {
  const fw::Attrs labels(kernel.labels());
  fw::Nodes rest;
  for (const fw::Node node : graph_.expand(kernel)) {
    if (node.op() != "Constant") (is_clean(node) ? outside_cleans_ : rest).push_back(node);
  }
  const fw::Node fused = graph_.fuse(rest);
  for (size_t i = 0; i < labels.size(); ++i) fused.labels().set(labels.at(i));
}

void Accumulators::share_launch() {
  if (outside_cleans_.empty()) return;
  for (const fw::Node kernel : kernels_of(graph_)) {
    if (kernel.input_count() != 0 || !std::ranges::all_of(kernel.body().nodes(), is_clean))
      continue;
    const fw::Nodes earlier = graph_.expand(kernel);
    outside_cleans_.insert(outside_cleans_.end(), earlier.begin(), earlier.end());
  }
  std::vector<fw::Nodes> launches;
  for (const fw::Node clean : outside_cleans_) {
    if (launches.empty() || launches.back().size() == kMaxCleansInLaunch) launches.emplace_back();
    launches.back().push_back(clean);
  }
  // Cleans read nothing, so no path leads from one to another, and no set of them is a cycle.
  for (const fw::Nodes& launch : launches) graph_.fuse(launch);
  outside_cleans_.clear();
}

}  // namespace atomic_clean
