// Shrinking: tries one simplification after another, and keeps each that still fails.
#include <cctype>
#include <set>
#include <unordered_map>

#include "sizes.hpp"
#include "trial.hpp"

namespace property {
namespace {

struct Output {
  fw::Value value;
  std::optional<size_t> updates;
};

std::vector<Output> outputs_of(fw::Graph graph) {
  std::vector<Output> outputs(graph.output_count());
  for (size_t i = 0; i < outputs.size(); ++i)
    outputs[i] = {graph.output(i), graph.output_updates(i)};
  return outputs;
}

// The text of the part of the graph that these outputs need.
std::string text_with(fw::Graph graph, const std::vector<Output>& outputs) {
  std::unordered_map<fw::Value, fw::Value> twins;
  for (const Output& output : outputs) {
    twins[output.value];
    if (output.updates) twins[graph.input(*output.updates)];
  }
  const fw::Nodes nodes = graph.nodes();
  const auto is_needed = [&](fw::Node node) {
    return std::ranges::any_of(node.outputs(),
                               [&](fw::Value each) { return twins.contains(each); });
  };
  for (const fw::Node node : fw::Nodes(nodes.rbegin(), nodes.rend())) {
    if (!is_needed(node)) continue;
    for (const fw::Value operand : node.inputs()) twins[operand];
  }

  const fw::OwnedGraph part(graph.host());
  part.labels().set("seed", graph.labels().get_int("seed", 0));
  for (const fw::Value input : graph.inputs()) {
    if (twins.contains(input) || input.name() == kSizesInput)
      twins[input] = part.add_input(input.name(), input.symbolic_type());
  }
  for (const fw::Node node : nodes) {
    if (!is_needed(node)) continue;
    fw::Values operands = node.inputs();
    for (fw::Value& operand : operands) operand = twins.at(operand);
    const fw::Node twin = part.add_node(node.op(), operands, node.attrs());
    if (node.labels().has("skip")) twin.labels().set("skip", true);
    for (const fw::Value result : node.outputs()) twins[result] = twin.output(result.index());
  }
  for (const auto& [value, updates] : outputs) {
    part.add_output(fw::text('y', part.output_count()), twins.at(value),
                    updates ? std::optional(twins.at(graph.input(*updates)).index()) : updates);
  }
  return part.print_symbolic();
}

// The text with one whole number replaced wherever it stands in square brackets.
std::string with_extent(const std::string& fwir, int64_t from, int64_t to) {
  const std::string digits = fw::text(from);
  std::string out;
  bool in_brackets = false;
  for (size_t i = 0; i < fwir.size(); ++i) {
    if (fwir[i] == '[' || fwir[i] == ']') in_brackets = fwir[i] == '[';
    const size_t end = i + digits.size();
    if (in_brackets && fwir.compare(i, digits.size(), digits) == 0 &&
        std::isdigit(fwir[i - 1]) == 0 && std::isdigit(fwir[end]) == 0) {
      out += fw::text(to);
      i = end - 1;
    } else {
      out += fwir[i];
    }
  }
  return out;
}

class Shrinker {
public:
  Shrinker(const fw::Host& host, Trial trial, Outcome& outcome)
      : host_(host), best_(std::move(trial)), outcome_(outcome) {}

  Trial run() {
    while (fewer_outputs() || fewer_passes() || fewer_nodes() || smaller_extents()) {
    }
    return best_;
  }

private:
  fw::OwnedGraph current() const {
    fw::OwnedGraph graph(host_.handle());
    graph.parse(best_.fwir);
    return graph;
  }

  // Nothing is tried twice, which also makes sure that shrinking ends.
  bool keep(const Trial& trial) {
    const std::string key = trial.pipeline.yaml() + trial.fwir;
    if (!tried_.insert(std::hash<std::string>()(key)).second) return false;
    const Outcome outcome = run_trial(host_, trial);
    if (outcome.kind != outcome_.kind) return false;
    best_ = trial;
    outcome_ = outcome;
    return true;
  }

  bool keep(const std::string& fwir) { return keep(Trial{best_.pipeline, fwir}); }

  bool fewer_passes() {
    const size_t before = best_.pipeline.passes.size();
    if (keep(Trial{{best_.pipeline.backend, {}, {}}, best_.fwir})) return true;
    if (keep(Trial{{best_.pipeline.backend, {}, best_.pipeline.passes}, best_.fwir})) return true;
    for (auto i = static_cast<int64_t>(before); i-- > 0;) {
      Trial trial = best_;
      trial.pipeline.passes.erase(trial.pipeline.passes.begin() + i);
      keep(trial);
    }
    return best_.pipeline.passes.size() < before;
  }

  bool fewer_outputs() {
    const fw::OwnedGraph graph = current();
    const std::vector<Output> outputs = outputs_of(graph);
    for (const Output& output : outputs) {
      if (keep(text_with(graph, {{output.value, {}}})) || keep(text_with(graph, {output})))
        return true;
    }
    for (int64_t i = 0; i < std::ssize(outputs); ++i) {
      std::vector<Output> fewer = outputs;
      fewer.erase(fewer.begin() + i);
      if (!fewer.empty() && keep(text_with(graph, fewer))) return true;
      const std::optional<fw::Node> producer = outputs[i].value.producer();
      for (const fw::Value operand : producer ? producer->inputs() : fw::Values()) {
        std::vector<Output> earlier = outputs;
        earlier[i] = {operand, {}};
        if (keep(text_with(graph, earlier))) return true;
      }
    }
    return false;
  }

  // Replaces a result by an operand of its type, or by a new input. Inputs get their values from
  // their names, so a few names are tried.
  bool fewer_nodes() {
    constexpr size_t kNamesTried = 3;
    for (size_t position = current().nodes().size(); position-- > 0;) {
      for (size_t choice = 0;; ++choice) {
        const fw::OwnedGraph graph = current();
        const fw::Node node = graph.nodes()[position];
        if (choice == node.input_count() + kNamesTried) break;
        for (const fw::Value result : node.outputs()) {
          const fw::Value stand_in = choice < node.input_count()
                                         ? node.input(choice)
                                         : new_input(graph, result.symbolic_type(), choice);
          if (stand_in.symbolic_type() == result.symbolic_type())
            graph.replace_uses(result, stand_in);
        }
        if (keep(text_with(graph, outputs_of(graph)))) return true;
      }
    }
    return false;
  }

  static fw::Value new_input(fw::Graph graph, const fw::SymbolicType& type, size_t variant) {
    std::set<std::string> taken;
    for (const fw::Value input : graph.inputs()) taken.insert(input.name());
    std::string name = fw::text('v', variant);
    while (taken.contains(name)) name += 'v';
    return graph.add_input(name, type);
  }

  bool smaller_extents() {
    const fw::OwnedGraph graph = current();
    std::set<int64_t, std::greater<>> extents;
    for (const fw::Value input : graph.inputs())
      extents.insert(input.dims().begin(), input.dims().end());
    for (const int64_t extent : extents) {
      for (const int64_t smaller : {int64_t{2}, int64_t{3}, int64_t{9}, extent / 2}) {
        if (smaller > 1 && smaller < extent && keep(with_extent(best_.fwir, extent, smaller)))
          return true;
      }
    }
    return false;
  }

  const fw::Host& host_;
  Trial best_;
  Outcome& outcome_;
  std::set<size_t> tried_;
};

}  // namespace

Trial shrink(const fw::Host& host, Trial trial, Outcome& outcome) {
  return Shrinker(host, std::move(trial), outcome).run();
}

}  // namespace property
