// Divides a legal plan among its runners. A value that crosses between segments gets a numbered
// slot, and the plan's inputs have the first ones.
#pragma once

#include "runtime/legalize.hpp"

namespace fusewright::core {

struct Segment {
  Runner runner = Runner::Backend;
  Graph plan{};  // For a backend.
  OwnedGraph own_plan{};
  Node opaque{};  // For a host function.
  std::vector<size_t> inputs{};
  std::vector<size_t> outputs{};
  // For each Fused node of `plan`, in its order, the place among those of the whole plan.
  std::vector<size_t> kernel_places{};
};

struct Slot {
  SymbolicType type;
  Tensor constant{};
  std::optional<size_t> output{};  // The plan's output that a segment writes it straight into.
};

struct Segments {
  std::vector<Segment> list;
  // Each Fused node of the whole plan: its segment, and the node that stands for it there.
  std::unordered_map<Node, std::pair<size_t, Node>> kernels;
  // Empty if one segment is the whole plan.
  std::vector<Slot> slots;
  std::vector<size_t> output_slots;
};

Segments divide(Graph plan, const Placement& placement);

}  // namespace fusewright::core
