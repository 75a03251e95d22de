// fw_groups: an AcyclicPartition whose vertices are a graph's nodes.
#include "ir/partition.hpp"
#include "ir/structure.hpp"

using fusewright::core::AcyclicPartition;

struct fw_groups {
  using Vertex = AcyclicPartition::Vertex;
  using Vertices = AcyclicPartition::Vertices;

  fw_groups(const fw_graph& graph, fusewright::core::NodeList grouped)
      : nodes(std::move(grouped)),
        vertices(graph.nodes.size(), UINT32_MAX),
        partition(static_cast<uint32_t>(nodes.size())) {
    for (Vertex vertex = 0; vertex < nodes.size(); ++vertex) {
      vertices[nodes[vertex]->place] = vertex;
      for (const auto& operand : nodes[vertex]->operands) {
        if (const auto producer = find(operand.value->producer))
          partition.add_edge(*producer, vertex);
      }
    }
  }

  std::optional<Vertex> find(const fw_node* node) const {
    if (node == nullptr || node->place >= vertices.size()) return std::nullopt;
    const Vertex vertex = vertices[node->place];
    if (vertex >= nodes.size() || nodes[vertex] != node) return std::nullopt;
    return vertex;
  }

  // Constants are passed over. None if a node is unknown, since so are its edges.
  std::optional<Vertices> find_all(std::span<fw_node* const> list) const {
    Vertices found;
    found.reserve(list.size());
    for (const fw_node* node : list) {
      if (const auto vertex = find(node)) {
        found.push_back(*vertex);
      } else if (node == nullptr || !fusewright::core::is_constant(*node)) {
        return std::nullopt;
      }
    }
    return found;
  }

  void send(const Vertices& list, fw_node_sink sink, void* self) const {
    for (const Vertex vertex : list) sink(self, nodes[vertex]);
  }

  fusewright::core::NodeList nodes;  // By vertex.
  Vertices vertices;                 // By fw_node::place.
  AcyclicPartition partition;
};

fw_error* fw_groups_new(const fw_graph* graph, fw_groups** groups) {
  return fusewright::detail::guarded([&] {
    fusewright::core::NodeList nodes = fusewright::core::sorted_nodes(*graph);
    std::erase_if(nodes, [](const fw_node* node) { return fusewright::core::is_constant(*node); });
    *groups = new fw_groups(*graph, std::move(nodes));
  });
}

void fw_groups_free(fw_groups* groups) { delete groups; }

fw_node* fw_groups_leader(fw_groups* groups, const fw_node* node) {
  const auto vertex = groups->find(node);
  return vertex ? groups->nodes[groups->partition.leader(*vertex)] : nullptr;
}

size_t fw_groups_size(fw_groups* groups, const fw_node* node) {
  const auto vertex = groups->find(node);
  return vertex ? groups->partition.size(*vertex) : 0;
}

void fw_groups_members(fw_groups* groups, const fw_node* node, fw_node_sink sink, void* self) {
  if (const auto vertex = groups->find(node))
    groups->send(groups->partition.members(*vertex), sink, self);
}

void fw_groups_producers(fw_groups* groups, const fw_node* node, fw_node_sink sink, void* self) {
  if (const auto vertex = groups->find(node))
    groups->send(groups->partition.neighbours(*vertex, AcyclicPartition::Backward), sink, self);
}

void fw_groups_consumers(fw_groups* groups, const fw_node* node, fw_node_sink sink, void* self) {
  if (const auto vertex = groups->find(node))
    groups->send(groups->partition.neighbours(*vertex, AcyclicPartition::Forward), sink, self);
}

bool fw_groups_can_merge(fw_groups* groups, fw_node* const* nodes, size_t count) {
  const auto vertices = groups->find_all({nodes, count});
  return vertices && groups->partition.can_merge(*vertices);
}

bool fw_groups_merge(fw_groups* groups, fw_node* const* nodes, size_t count) {
  const auto vertices = groups->find_all({nodes, count});
  return vertices && groups->partition.merge(*vertices);
}
