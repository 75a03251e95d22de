#include "runtime/legalize.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "ir/driver_link.hpp"
#include "ir/symbolic.hpp"

namespace fusewright::core {
namespace {

constexpr int kDeepestRecipe = 64;

bool is_constant(Node node) { return node.op() == "Constant"; }
bool needs_no_kernel(Node node) { return is_constant(node) || node.op() == "Reshape"; }

std::string operation_text(Node node) {
  Names operands;
  for (const Value operand : node.inputs()) operands.push_back(text(operand.hinted_type()));
  const std::string source = fw_node_source_count(node.handle()) > 0
                                 ? text(" from '", fw_node_source(node.handle(), 0), "'")
                                 : "";
  return text(node.op(), '(', join(operands), ')', source);
}

// Expands recipes, and in a body Fused nodes too, until none is left.
void expand_all(Graph graph, bool is_body) {
  std::vector<std::pair<Node, int>> pending;
  const auto push = [&](const Nodes& nodes, int depth) {
    for (const Node node : std::views::reverse(nodes)) pending.emplace_back(node, depth);
  };
  push(graph.nodes(), 0);
  while (!pending.empty()) {
    const auto [node, depth] = pending.back();
    pending.pop_back();
    if (!node.graph()) continue;
    if (node.op_class() != OpClass::Recipe && !(is_body && node.body())) continue;
    if (depth == kDeepestRecipe) fail("the recipe of ", node.op(), " never ends in primitives");
    try {
      push(graph.expand(node), depth + 1);
    } catch (const Error& error) {
      throw Error(error.kind(), text("cannot expand ", operation_text(node), ": ", error.what()));
    }
  }
  graph.remove_dead();
}

// Whether the node is as Graph::fuse would leave it, and has work to do. Backends see no other.
bool is_plain_kernel(Node fused) {
  const Graph body = fused.body();
  std::unordered_set<Value> seen;
  for (size_t i = 0; i < fused.input_count(); ++i) {
    const Value operand = fused.input(i);
    if (operand.producer("Constant") || body.input(i).use_count() == 0) return false;
    if (!seen.insert(operand).second) return false;
  }
  for (size_t i = 0; i < fused.output_count(); ++i) {
    const std::optional<Node> producer = body.output(i).producer();
    if (!producer || is_constant(*producer) || fused.output(i).use_count() == 0) return false;
    if (!seen.insert(body.output(i)).second) return false;
  }
  return !std::ranges::all_of(body.nodes(), needs_no_kernel);
}

class Legalizer {
public:
  Legalizer(Graph graph, Driver& driver)
      : graph_(graph),
        driver_(driver),
        pipeline_(driver.pipeline()),
        fallback_prices_(pipeline_.fallback.get()) {}

  Placement run() {
    expand_all(graph_, false);
    for (const Node fused : graph_.nodes("Fused")) expand_all(fused.body(), true);
    fold_pinned_extents(graph_);
    for (const Node node : graph_.nodes()) {
      if (node.body()) {
        place_fused(node);
      } else if (!needs_no_kernel(node)) {
        place_alone(node);
      }
    }
    return std::move(placement_);
  }

private:
  void place_fused(Node fused) {
    if (is_plain_kernel(fused) && driver_.prices().price(fused.body()).possible) return;
    const Attrs labels = fused.labels();
    Nodes members = still_used(graph_.expand(fused));
    if (std::ranges::all_of(members, needs_no_kernel)) return;
    if (members.size() == 1) return place_alone(members[0]);

    const Decision whole = can_fuse(members);
    if (whole) {
      const Node kernel = graph_.fuse(members);
      for (size_t i = 0; i < labels.size(); ++i) kernel.labels().set(labels.at(i));
      return;
    }
    const std::string reason = text("cut a kernel of ", members.size(), " nodes: ", whole.reason);
    driver_.remark(members.back(), true, reason.c_str());
    cut(members);
  }

  // The members that serve a result which is read, Constants aside. They come producers first.
  static Nodes still_used(Nodes members) {
    std::unordered_set<Node> unused;
    for (const Node node : std::views::reverse(members)) {
      bool used = false;
      for (const Value result : node.outputs()) {
        for (size_t i = 0; i < result.use_count() && !used; ++i)
          used = !unused.contains(Node(fw_value_use(result.handle(), i).node));
      }
      if (!used) unused.insert(node);
    }
    std::erase_if(members, [&](Node node) { return is_constant(node) || unused.contains(node); });
    return members;
  }

  // Halves until the backend agrees. A run of a topological order can close no cycle.
  void cut(std::span<const Node> refused) {
    const size_t middle = refused.size() / 2;
    for (const std::span<const Node> half : {refused.first(middle), refused.subspan(middle)}) {
      const Nodes piece(half.begin(), half.end());
      if (std::ranges::all_of(piece, needs_no_kernel)) continue;
      if (piece.size() == 1) {
        place_alone(piece[0]);
      } else if (can_fuse(piece)) {
        graph_.fuse(piece);
      } else {
        cut(half);
      }
    }
  }

  Decision can_fuse(const Nodes& nodes) {
    return driver_.prices().price(extract_kernel(nodes)).possible;
  }

  void place_alone(Node node) {
    const bool opaque = node.op_class() == OpClass::Opaque;
    const Node kernel = graph_.fuse({node});
    if (opaque) {
      placement_[kernel] = Runner::HostFunction;
      return;
    }
    const Decision accepted = driver_.prices().price(kernel.body()).possible;
    if (accepted) return;

    const std::string refusal =
        text("backend '", pipeline_.backend->definition().name, "' cannot run ",
             operation_text(kernel.body().nodes().back()), ": ", accepted.reason);
    if (!pipeline_.fallback)
      decline(refusal, "\n  a pipeline with `fallback: reference` would interpret it");
    const std::string& fallback = pipeline_.fallback->definition().name;
    const Decision rescued = fallback_prices_.price(kernel.body()).possible;
    if (!rescued) decline(refusal, "\n  nor can the fallback '", fallback, "': ", rescued.reason);
    driver_.remark(kernel, true,
                   text("gave it to the fallback '", fallback, "': ", refusal).c_str());
    placement_[kernel] = Runner::Fallback;
    if (pipeline_.fallback->calls().takes_symbolic_extents) return;
    const Asking asking(symbols_of(graph_), text("the fallback '", fallback, "'"));
    pin_graph(kernel.body());
  }

  Graph graph_;
  Driver& driver_;
  const fw_pipeline& pipeline_;
  PriceCache fallback_prices_;
  Placement placement_;
};

}  // namespace

Placement legalize(Graph graph, Driver& driver) {
  Placement placement;
  driver.run_as_pass("legalize", "the host's last step",
                     [&] { placement = Legalizer(graph, driver).run(); });
  return placement;
}

}  // namespace fusewright::core
