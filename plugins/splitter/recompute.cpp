// Repeats a cheap chain in the kernels that read its result, to save storing and loading it.
#include <cmath>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "copies.hpp"
#include "steps.hpp"

namespace splitter {
namespace {

constexpr size_t kMaxChainNodes = 21;
// A chain may start from a value that is not yet stored, if that is this many times smaller.
constexpr int64_t kSmallerBy = 4;
// A trial prices a whole kernel, so a large one with many operands would take quadratic time.
constexpr int64_t kMaxPricedNodes = 1024;

// Random and Clean are left out: they are meant to happen once.
bool is_cheap(fw::Node node) {
  return node.op_class() == fw::OpClass::Elementwise || is_view(node) || node.op() == "Iota" ||
         node.op() == "Extent" || node.op() == "Pad";
}

// Prices `nodes`, producers first, as a kernel with just these results, whatever else reads them
// today. It works on a copy, since a trial in the real graph would leave uses behind.
fw::Price price_with_results(const fw::Nodes& nodes, const fw::Values& results,
                             fw::PassContext context) {
  if (results.empty()) return {};
  const fw::OwnedGraph trial(nodes.front().graph().host());
  std::unordered_map<fw::Value, fw::Value> twins;
  const auto twin_of = [&](fw::Value value) {
    fw::Value& twin = twins[value];
    if (twin) return twin;
    twin = is_constant(value)
               ? trial.constant(value.constant())
               : trial.add_input(fw::text("in", twins.size()), value.symbolic_type());
    return twin;
  };
  for (const fw::Node node : nodes) {
    fw::Values operands = node.inputs();
    for (fw::Value& operand : operands) operand = twin_of(operand);
    const fw::Node twin = trial.add_node(node.op(), operands, node.attrs());
    for (size_t i = 0; i < node.output_count(); ++i) twins[node.output(i)] = twin.output(i);
  }
  for (size_t i = 0; i < results.size(); ++i)
    trial.add_output(fw::text("out", i), twins[results[i]]);
  trial.remove_dead();
  fw::Nodes kernel = trial.nodes();
  std::erase_if(kernel, [](fw::Node node) { return is_constant(node); });
  return std::ranges::all_of(kernel, is_reshape) ? fw::Price() : context.price(kernel);
}

// None if the change is not allowed.
std::optional<double> gain(const fw::Price& before, const fw::Price& after) {
  if (!before.possible || !after.possible || (after.barrier && !before.barrier))
    return std::nullopt;
  return before.seconds - after.seconds;
}

class Recomputer {
public:
  Recomputer(Partition& partition, fw::PassContext context)
      : partition_(partition), context_(context) {}

  bool run() {
    fw::Values values;
    std::unordered_set<fw::Value> seen;
    for (const Link& link : partition_.links()) {
      if (is_cheap(link.producer) && seen.insert(link.value).second) values.push_back(link.value);
    }
    bool changed = false;
    for (const fw::Value value : values) changed = consider(value) || changed;
    return changed;
  }

private:
  bool is_dropped(fw::Node node) const { return dropped_.get(node) != 0; }

  // Whether `kernel` may have one more trial. It is known by its last node, which copies leave.
  bool takes_trial(const Kernel* kernel) const {
    int64_t& priced = priced_nodes_[kernel->nodes.back()];
    return std::exchange(priced, priced + kernel->weight) < kMaxPricedNodes;
  }

  bool leaves(fw::Value value, const Kernel* kernel) const {
    return std::ranges::any_of(value.uses(), [&](const fw::Use& use) {
      return !use.node || (!is_dropped(use.node) && partition_.kernel_of(use.node) != kernel);
    });
  }

  fw::Values results_of(const Kernel* kernel) const {
    fw::Values results;
    for (const fw::Node node : kernel->nodes) {
      for (const fw::Value value : node.outputs()) {
        if (leaves(value, kernel)) results.push_back(value);
      }
    }
    return results;
  }

  // The nodes that make `value` from what is in memory anyway, or small enough to put there; none
  // if they are not all cheap.
  fw::Nodes chain_behind(fw::Value value, const Kernel* source) const {
    fw::Nodes chain{*value.producer()};
    for (size_t i = 0; i < chain.size(); ++i) {
      for (const fw::Value operand : chain[i].inputs()) {
        const auto producer = operand.producer();
        if (!producer || partition_.kernel_of(*producer) != source) continue;
        if (std::ranges::find(chain, *producer) != chain.end() || leaves(operand, source)) continue;
        if (!is_cheap(*producer) && hinted_bytes(operand) <= hinted_bytes(value) / kSmallerBy)
          continue;
        if (!is_cheap(*producer) || chain.size() == kMaxChainNodes) return {};
        chain.push_back(*producer);
      }
    }
    std::ranges::sort(chain, {}, [&](fw::Node node) {
      return std::ranges::find(source->nodes, node) - source->nodes.begin();
    });
    return chain;
  }

  // The other kernels of the region that read `value`, and whether anything else outside does.
  std::pair<Kernels, bool> readers_of(fw::Value value, const Kernel* source) const {
    Kernels readers;
    bool others = false;
    for (const fw::Use& use : value.uses()) {
      if (use.node && is_dropped(use.node)) continue;
      Kernel* kernel = use.node ? partition_.kernel_of(use.node) : nullptr;
      if (kernel == nullptr || kernel->region != source->region || kernel->only_reshapes) {
        others = true;
      } else if (kernel != source) {
        readers.push_back(kernel);
      }
    }
    std::ranges::sort(readers, {}, &Kernel::id);
    readers.erase(std::unique(readers.begin(), readers.end()), readers.end());
    return {readers, others};
  }

  // What `kernel` gains by computing the chain itself, if it can.
  std::optional<double> gain_of_reader(const fw::Nodes& chain, Kernel* kernel) const {
    const auto weight = kernel->weight + static_cast<int64_t>(chain.size());
    if (kernel->opaque || weight > partition_.options().max_nodes || !takes_trial(kernel))
      return std::nullopt;
    fw::Nodes nodes = chain;
    nodes.insert(nodes.end(), kernel->nodes.begin(), kernel->nodes.end());
    return gain(partition_.price(kernel), price_with_results(nodes, results_of(kernel), context_));
  }

  // What `source` gains by storing what the chain starts from, and not `dropped`, which may be
  // null.
  double gain_of_source(const fw::Nodes& chain, fw::Value dropped, Kernel* source) const {
    const fw::Values before = results_of(source);
    fw::Values results = before;
    std::erase(results, dropped);
    for (const fw::Node node : chain) {
      for (const fw::Value operand : node.inputs()) {
        const auto producer = operand.producer();
        if (producer && partition_.kernel_of(*producer) == source &&
            std::ranges::count(chain, *producer) + std::ranges::count(results, operand) == 0)
          results.push_back(operand);
      }
    }
    if (results == before) return 0;
    if (!takes_trial(source)) return -HUGE_VAL;
    const fw::Price after = price_with_results(source->nodes, results, context_);
    return gain(partition_.price(source), after).value_or(-HUGE_VAL);
  }

  // The readers that should compute `value` themselves: all, so that it need not be stored; or else
  // those that gain on their own.
  Kernels choose_readers(fw::Value value, const fw::Nodes& chain, Kernel* source) const {
    const auto [readers, others] = readers_of(value, source);
    Kernels winners;
    double gain_of_all = others ? -HUGE_VAL : 0;
    double gain_of_winners = 0;
    for (Kernel* reader : readers) {
      const double gained = gain_of_reader(chain, reader).value_or(-HUGE_VAL);
      gain_of_all += gained;
      if (gained <= 0) continue;
      winners.push_back(reader);
      gain_of_winners += gained;
    }
    if (std::isfinite(gain_of_all) && gain_of_all + gain_of_source(chain, value, source) > 0)
      return readers;
    if (!winners.empty() && gain_of_winners + gain_of_source(chain, {}, source) > 0) return winners;
    return {};
  }

  bool consider(fw::Value value) {
    const fw::Node producer = *value.producer();
    Kernel* source = partition_.kernel_of(producer);
    if (is_dropped(producer) || source->only_reshapes) return false;
    const fw::Nodes chain = chain_behind(value, source);
    const bool may_save_a_launch = chain.size() == source->nodes.size();
    if (chain.empty() || (hinted_bytes(value) < kLargeValueBytes && !may_save_a_launch))
      return false;
    if (!partition_.options().recompute) {
      context_.remark(producer, fw::refuse("not recomputed: splitter.recompute is off"));
      return false;
    }

    const Kernels readers = choose_readers(value, chain, source);
    if (readers.empty()) {
      context_.remark(producer, fw::refuse("not recomputed: storing it is priced no higher"));
      return false;
    }
    context_.remark(producer, fw::allow("recomputed in ", readers.size(), " kernel(s)"));
    for (Kernel* reader : readers) copy_into(reader, chain);
    drop_unused(source);
    return true;
  }

  void copy_into(Kernel* kernel, const fw::Nodes& chain) {
    std::unordered_map<fw::Value, fw::Value> copies;
    const auto copied = [&](fw::Value value) {
      const auto found = copies.find(value);
      return found == copies.end() ? value : found->second;
    };
    fw::Nodes nodes;
    for (const fw::Node node : chain) {
      fw::Values operands = node.inputs();
      std::ranges::transform(operands, operands.begin(), copied);
      nodes.push_back(copy_node(node, operands));
      copies[node.output()] = nodes.back().output();
    }
    for (const fw::Node node : kernel->nodes) {
      for (size_t slot = 0; slot < node.input_count(); ++slot) {
        const fw::Value operand = node.input(slot);
        if (copies.contains(operand)) node.set_input(slot, copied(operand));
      }
      nodes.push_back(node);
    }
    partition_.replace(kernel, std::move(nodes));
  }

  void drop_unused(Kernel* source) {
    const auto is_used = [&](fw::Value value) {
      return std::ranges::any_of(
          value.uses(), [&](const fw::Use& use) { return !use.node || !is_dropped(use.node); });
    };
    fw::Nodes nodes = source->nodes;
    for (const fw::Node node : nodes | std::views::reverse)
      dropped_[node] = std::ranges::none_of(node.outputs(), is_used);
    std::erase_if(nodes, [&](fw::Node node) { return is_dropped(node); });
    partition_.replace(source, std::move(nodes));
  }

  Partition& partition_;
  fw::PassContext context_;
  NodeTable<char> dropped_;  // Dead, but in the graph until the step ends.
  mutable NodeTable<int64_t> priced_nodes_;
};

}  // namespace

bool recompute_cheap_values(Partition& partition, fw::Graph graph, fw::PassContext context) {
  if (!Recomputer(partition, context).run()) return false;
  graph.remove_dead();
  partition.reread();
  return true;
}

}  // namespace splitter
