#include "runtime/segments.hpp"

#include <algorithm>

namespace fusewright::core {
namespace {

using ValueMap = std::unordered_map<Value, Value>;

void copy_notes(Node from, Node to) {
  for (size_t i = 0; i < from.labels().size(); ++i) to.labels().set(from.labels().at(i));
  for (const std::string& source : from.sources()) to.add_source(source);
}

Node copy_node(Node node, Graph into, ValueMap& copies) {
  Values operands = node.inputs();
  for (Value& operand : operands) operand = copies.at(operand);
  const Node copy = into.add_node(node.op(), operands, node.attrs());
  copy_notes(node, copy);
  for (size_t i = 0; i < node.output_count(); ++i) copies[node.output(i)] = copy.output(i);
  return copy;
}

// Copies a kernel's body without its wrapping, and gives the nodes to fuse again.
Nodes copy_members(Node fused, Graph into, ValueMap& copies) {
  const Graph body = fused.body();
  for (size_t i = 0; i < body.input_count(); ++i) copies[body.input(i)] = copies.at(fused.input(i));
  Nodes members;
  for (const Node node : body.nodes()) {
    const Node copy = copy_node(node, into, copies);
    if (copy.op() != "Constant") members.push_back(copy);
  }
  for (size_t i = 0; i < body.output_count(); ++i)
    copies[fused.output(i)] = copies.at(body.output(i));
  return members;
}

class Divider {
public:
  Divider(Graph plan, const Placement& placement) : plan_(plan), placement_(placement) {}

  Segments run() {
    for (const Value input : plan_.inputs()) slot_of(input);
    for (const Node node : plan_.nodes()) {
      if (node.body()) place_of_.emplace(node, place_of_.size());
      if (node.op() != "Constant") assign(node);
    }
    for (size_t index = 0; index < members_.size(); ++index) {
      if (segments_.list[index].runner == Runner::HostFunction) {
        build_call(index);
      } else {
        build_plan(index);
      }
    }
    for (size_t i = 0; i < plan_.output_count(); ++i) {
      const Value value = plan_.output(i);
      segments_.output_slots.push_back(slot_of(value));
      Slot& slot = segments_.slots[segments_.output_slots.back()];
      // An update may share memory with an input that a later segment still reads.
      if (value.producer() && !slot.constant && !plan_.output_updates(i)) slot.output = i;
    }
    return std::move(segments_);
  }

private:
  // Joins the first segment of the node's runner that comes after all of its producers.
  void assign(Node node) {
    const auto placed = placement_.find(node);
    const Runner runner = placed != placement_.end() ? placed->second : Runner::Backend;
    size_t earliest = 0;
    for (const Value operand : node.inputs()) {
      const auto producer = segment_of_.find(operand.producer().value_or(Node()));
      if (producer != segment_of_.end()) earliest = std::max(earliest, producer->second);
    }
    std::vector<size_t>& open = segments_by_runner_[runner];
    auto chosen = std::ranges::lower_bound(open, earliest);
    if (chosen == open.end() || runner == Runner::HostFunction) {
      chosen = open.insert(open.end(), members_.size());
      members_.emplace_back();
      segments_.list.push_back({.runner = runner});
    }
    segment_of_[node] = *chosen;
    members_[*chosen].push_back(node);
  }

  size_t slot_of(Value value) {
    const auto [slot, is_new] = slot_of_.emplace(value, segments_.slots.size());
    if (is_new) segments_.slots.push_back({value.symbolic_type(), value.constant()});
    return slot->second;
  }

  void build_call(size_t index) {
    Segment& segment = segments_.list[index];
    const Node fused = members_[index].front();
    segment.opaque = fused.body().nodes().back();
    for (const Value operand : segment.opaque.inputs())
      segment.inputs.push_back(
          slot_of(operand.producer() ? operand : fused.input(operand.index())));
    const Values returned = fused.body().outputs();
    for (const Value result : segment.opaque.outputs()) {
      const auto used = std::ranges::find(returned, result);
      segment.outputs.push_back(
          slot_of(used != returned.end() ? fused.output(used - returned.begin()) : result));
    }
    segment.kernel_places = {place_of_.at(fused)};
    segments_.kernels[fused] = {index, fused};
  }

  void build_plan(size_t index) {
    Segment& segment = segments_.list[index];
    segment.own_plan = OwnedGraph(plan_.host());
    segment.plan = segment.own_plan;
    ValueMap copies;
    std::vector<std::pair<Node, Nodes>> kernels;
    for (const Node node : members_[index]) {
      for (const Value operand : node.inputs()) import(operand, segment, copies);
      if (node.body()) {
        kernels.emplace_back(node, copy_members(node, segment.plan, copies));
      } else {
        copy_node(node, segment.plan, copies);
      }
      for (const Value result : node.outputs()) {
        if (!leaves_segment(result, index)) continue;
        segment.plan.add_output(text("result_", segment.outputs.size()), copies.at(result));
        segment.outputs.push_back(slot_of(result));
      }
    }
    std::unordered_map<Node, size_t> places;
    for (const auto& [original, members] : kernels) {
      const Node kernel = segment.plan.fuse(members);
      copy_notes(original, kernel);
      places[kernel] = place_of_.at(original);
      segments_.kernels[original] = {index, kernel};
    }
    segment.plan.remove_dead();
    for (const Node kernel : segment.plan.nodes("Fused"))
      segment.kernel_places.push_back(places[kernel]);
  }

  void import(Value operand, Segment& segment, ValueMap& copies) {
    if (copies.contains(operand)) return;
    if (const Tensor constant = operand.constant()) {
      copies[operand] = segment.plan.constant(constant);
      return;
    }
    copies[operand] =
        segment.plan.add_input(text("operand_", segment.inputs.size()), operand.symbolic_type());
    segment.inputs.push_back(slot_of(operand));
  }

  bool leaves_segment(Value value, size_t index) const {
    return std::ranges::any_of(value.uses(), [&](const Use& use) {
      return !use.node || segment_of_.at(use.node) != index;
    });
  }

  Graph plan_;
  const Placement& placement_;
  Segments segments_;
  std::vector<Nodes> members_;
  std::map<Runner, std::vector<size_t>> segments_by_runner_;
  std::unordered_map<Node, size_t> segment_of_;
  std::unordered_map<Node, size_t> place_of_;
  std::unordered_map<Value, size_t> slot_of_;
};

}  // namespace

Segments divide(Graph plan, const Placement& placement) {
  if (!placement.empty()) return Divider(plan, placement).run();
  Segments whole;
  whole.list.push_back({.plan = plan});
  for (const Node kernel : plan.nodes("Fused")) whole.kernels[kernel] = {0, kernel};
  return whole;
}

}  // namespace fusewright::core
