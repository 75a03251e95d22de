// stitch_atomic_clean: a total that all cores add into can be read only once all have finished.
// Where the target can wait for that inside a kernel, the readers need no launch of their own.
#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "accumulators.hpp"
#include "common/hinted.hpp"
#include "common/merge_test.hpp"
#include "passes.hpp"

namespace atomic_clean {
namespace {

bool is_reduction(fw::Node node) {
  return node.op() == "Reduce" || node.op() == "Accumulate" || node.op() == "ArgReduce";
}

class Stitcher {
public:
  Stitcher(fw::Graph graph, fw::PassContext context)
      : graph_(graph), context_(context), max_nodes_(context.options().get_int("max_nodes")) {
    if (max_nodes_ < 1) fw::fail("option 'max_nodes' must be at least 1, not ", max_nodes_);
  }

  // Gives the kernels that it made.
  fw::Nodes run() {
    const fw::Nodes kernels = kernels_of(graph_);
    for (const fw::Node kernel : kernels) {
      const size_t position = positions_.size();
      positions_[kernel] = position;
      weights_[kernel] = std::ssize(work_of(kernel.body()));
      join_producers(kernel);
      note_totals(kernel);
    }
    std::vector<fw::Nodes> merged;
    for (const fw::Node kernel : kernels) {
      if (groups_ && groups_->leader(kernel) == kernel && groups_->size(kernel) > 1)
        merged.push_back(groups_->members(kernel));
    }
    fw::Nodes made;
    for (const fw::Nodes& members : merged) made.push_back(graph_.fuse(members));
    return made;
  }

private:
  // The value behind any views, which are added to `views`.
  static fw::Value behind_views(fw::Value value, fw::Nodes& views) {
    while (const auto view = value.producer("Reshape")) {
      views.push_back(*view);
      value = view->input(0);
    }
    return value;
  }

  // A total is a reduction that many cores add into or that leaves one element, or a value no
  // larger that follows from one. These are the results that would be totals.
  fw::Values totals_among_results(fw::Node kernel, bool accumulates) const {
    const fw::Graph body = kernel.body();
    std::unordered_set<fw::Value> inner;
    for (size_t slot = 0; slot < kernel.input_count(); ++slot) {
      fw::Nodes views;
      if (totals_.contains(behind_views(kernel.input(slot), views))) inner.insert(body.input(slot));
    }
    for (const fw::Node node : work_of(body)) {
      const auto follows = [&](fw::Value operand) {
        return inner.contains(operand) &&
               hinted_elements(node.output()) <= hinted_elements(operand);
      };
      const bool is_total =
          is_reduction(node) && (accumulates || hinted_elements(node.output()) == 1);
      if (is_total || std::ranges::any_of(node.inputs(), follows)) inner.insert(node.output());
    }
    fw::Values results;
    for (size_t i = 0; i < kernel.output_count(); ++i) {
      if (inner.contains(body.output(i))) results.push_back(kernel.output(i));
    }
    return results;
  }

  // Most kernels have no result that could be a total, and need no price.
  void note_totals(fw::Node kernel) {
    fw::Values results = totals_among_results(kernel, true);
    if (!results.empty() && !context_.price({kernel}).accumulates)
      results = totals_among_results(kernel, false);
    totals_.insert(results.begin(), results.end());
  }

  // The latest producer goes first, since an earlier one may also reach the kernel through it.
  void join_producers(fw::Node kernel) {
    std::set<std::pair<size_t, size_t>, std::greater<>> order;
    for (size_t slot = 0; slot < kernel.input_count(); ++slot) {
      fw::Nodes views;
      const fw::Value source = behind_views(kernel.input(slot), views);
      if (totals_.contains(source)) order.emplace(positions_[*source.producer()], slot);
    }
    if (order.empty()) return;
    if (!groups_) groups_.emplace(graph_);
    for (const auto& [position, slot] : order) {
      fw::Nodes views;
      const fw::Node producer = *behind_views(kernel.input(slot), views).producer();
      if (groups_->leader(producer) == groups_->leader(kernel)) continue;
      const fw::Decision decision = try_merge(producer, kernel);
      context_.remark(kernel, decision ? decision
                                       : fw::refuse("waits for a total in a launch of its own: ",
                                                    decision.reason));
    }
  }

  // The lone views through which `consumer` reads `producer`, both given by their members.
  fw::Nodes views_between(fw::Node producer, const fw::Nodes& consumer) const {
    fw::Nodes between;
    for (const fw::Node member : consumer) {
      for (const fw::Value operand : member.inputs()) {
        fw::Nodes views;
        const auto source = behind_views(operand, views).producer();
        if (!source || groups_->leader(*source) != groups_->leader(producer)) continue;
        for (const fw::Node view : views) {
          if (groups_->size(view) == 1 && std::ranges::find(between, view) == between.end())
            between.push_back(view);
        }
      }
    }
    return between;
  }

  fw::Decision try_merge(fw::Node producer, fw::Node consumer) {
    if (!context_.target().grid_barrier) return fw::refuse("the target has no grid barrier");
    const fw::Nodes first = groups_->members(producer);
    const fw::Nodes second = groups_->members(consumer);
    fw::Nodes all = views_between(producer, second);
    all.insert(all.end(), first.begin(), first.end());
    all.insert(all.end(), second.begin(), second.end());

    int64_t weight = 0;
    for (const fw::Node member : all) weight += member.body() ? weights_[member] : 1;
    fw::Decision decision =
        fw::merge_test::is_legal(*groups_, all, weight, {"stitch_atomic_clean", max_nodes_});
    if (!decision) return decision;
    const double apart = context_.price(first).seconds + context_.price(second).seconds;
    decision = fw::merge_test::is_faster(context_.price(all), apart);
    if (!decision) return decision;
    groups_->merge(all);
    return fw::allow("merged with the kernel that sums its total, across a barrier");
  }

  fw::Graph graph_;
  fw::PassContext context_;
  int64_t max_nodes_;
  std::optional<fw::Groups> groups_;  // Most graphs have no total, and never need it.
  std::unordered_map<fw::Node, size_t> positions_;
  std::unordered_map<fw::Node, int64_t> weights_;
  std::unordered_set<fw::Value> totals_;
};

}  // namespace

void stitch_across_barriers(fw::Graph graph, fw::PassContext context) {
  Accumulators accumulators(graph, context);
  for (const fw::Node kernel : Stitcher(graph, context).run()) {
    if (!context.price({kernel}).barrier) continue;
    kernel.labels().set("barrier", true);
    fw::Nodes sums = kernel.body().nodes();
    std::erase_if(sums, [](fw::Node node) { return !is_sum(node) || !is_read_in_its_graph(node); });
    accumulators.rewrite(kernel, sums);
  }
  accumulators.share_launch();
}

}  // namespace atomic_clean
