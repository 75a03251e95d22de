// Turning a set of nodes into the body of a Fused node.
#include <algorithm>
#include <unordered_map>

#include "ir/driver_link.hpp"
#include "ir/structure.hpp"

namespace fusewright::core {
namespace {

// Builds the body. It reads the members and their bodies, and nothing else of the graph.
class BodyBuilder {
public:
  BodyBuilder(const fw_graph& graph, std::span<fw_node* const> nodes)
      : graph_(graph), body_(std::make_unique<fw_graph>(graph.host)) {
    choose_members(nodes);
    find_results();
    for (fw_value* result : results_) {
      const std::string& name = result->name;
      add_output(*body_, name.empty() ? text("out", body_->outputs.size()) : name, copy(result));
    }
  }

  const NodeList& members() const { return members_; }
  const ValueList& operands() const { return operands_; }
  const ValueList& results() const { return results_; }
  GraphPtr take_body() { return std::move(body_); }

private:
  struct Visit {
    const fw_node* node;
    ValueList operands;  // The twins found so far.
  };

  void choose_members(std::span<fw_node* const> nodes) {
    member_set_.reserve(nodes.size());
    for (fw_node* node : nodes) {
      check_belongs(graph_, node);
      if (!is_constant(*node) && member_set_.insert(node).second) members_.push_back(node);
    }
    if (members_.empty()) fail_internally("a kernel needs a node that is not a Constant");
    std::ranges::sort(members_, {}, &fw_node::id);
  }

  // Counts the uses inside, since those outside may be any number.
  void find_results() {
    std::unordered_map<const fw_value*, size_t> uses_inside;
    uses_inside.reserve(members_.size());
    for (const fw_node* node : members_) {
      for (const Link& operand : node->operands) ++uses_inside[operand.value];
    }
    for (fw_node* node : members_) {
      for (fw_value& value : node->results) {
        if (value.uses.size() > uses_inside[&value]) results_.push_back(&value);
      }
    }
  }

  bool is_copied(const fw_node* node) const {
    return node != nullptr &&
           (node->graph != &graph_ || member_set_.contains(node) || is_constant(*node));
  }

  // Looks through the walls of Fused members, inwards at results and outwards at inputs.
  fw_value* flatten(fw_value* value) {
    for (;;) {
      const fw_node* producer = value->producer;
      if (producer == nullptr && value->graph != &graph_) {
        value = value->graph->parent->operands[value->index].value;
      } else if (producer != nullptr && producer->body && is_copied(producer)) {
        if (checked_bodies_.insert(producer).second) check_body_signature(*producer);
        value = producer->body->outputs[value->index].link.value;
      } else {
        return value;
      }
    }
  }

  fw_value* add_operand(fw_value* outside) {
    std::string name = outside->name;
    for (size_t i = operands_.size(); name.empty() || body_->input_names.contains(name); ++i)
      name = text("in", i);
    operands_.push_back(outside);
    return add_input(*body_, name, outside->type);
  }

  // The twin of a value; or null, with its producer put on the path to be copied first.
  fw_value* find_twin(fw_value* wanted) {
    fw_value* value = flatten(wanted);
    const auto [entry, is_new] = twins_.try_emplace(value, nullptr);
    if (entry->second != nullptr) return entry->second;
    if (!is_new) fail("the graph has a cycle through ", describe_node(*value->producer));
    if (!is_copied(value->producer)) return entry->second = add_operand(value);
    path_.push_back({value->producer, {}});
    return nullptr;
  }

  // Copying from the results backwards drops what serves none, and gives equal kernels equal order.
  fw_value* copy(fw_value* result) {
    if (fw_value* twin = find_twin(result)) return twin;
    while (!path_.empty()) {
      const fw_node& node = *path_.back().node;
      const size_t next = path_.back().operands.size();
      if (next < node.operands.size()) {
        if (fw_value* twin = find_twin(node.operands[next].value))
          path_.back().operands.push_back(twin);
        continue;
      }
      for (fw_value& twin : copy_node(*body_, node, path_.back().operands)->results)
        twins_[&node.results[twin.index]] = &twin;
      path_.pop_back();
    }
    return find_twin(result);
  }

  const fw_graph& graph_;
  GraphPtr body_;
  NodeList members_;
  ValueList operands_;
  ValueList results_;
  std::unordered_set<const fw_node*> member_set_;
  std::unordered_set<const fw_node*> checked_bodies_;
  std::unordered_map<const fw_value*, fw_value*> twins_;
  std::vector<Visit> path_;
};

fw_node* fuse_nodes(fw_graph& graph, std::span<fw_node* const> nodes) {
  BodyBuilder builder(graph, nodes);
  fw_node* fused = append_fused(graph, builder.operands(), builder.take_body());
  std::vector<const SourceNames*> sources;
  for (fw_node* member : builder.members()) {
    sources.push_back(&member->sources);
    remove_node(*member);
  }
  fused->sources = SourceNames::join(sources);
  for (fw_value& result : fused->results) move_uses(*builder.results()[result.index], result);
  return fused;
}

}  // namespace

OwnedGraph extract_kernel(const Nodes& nodes) {
  if (nodes.empty() || !nodes[0]) fail_internally("a kernel needs at least one node");
  BodyBuilder builder(*nodes[0].handle()->graph, detail::handles(nodes));
  return OwnedGraph(builder.take_body().release());
}

}  // namespace fusewright::core

fw_error* fw_graph_fuse(fw_graph* graph, fw_node* const* nodes, size_t count, fw_node** fused) {
  return fusewright::detail::guarded(
      [&] { *fused = fusewright::core::fuse_nodes(*graph, {nodes, count}); });
}
