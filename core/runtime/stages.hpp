// Divides a legal plan among its runners. A value that crosses between stages gets a numbered
// slot, and the plan's inputs have the first ones.
#pragma once

#include "runtime/legalize.hpp"

namespace fusewright::core {

struct Stage {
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
  Type type;
  Tensor constant{};
  std::optional<size_t> output{};  // The plan's output that a stage writes it straight into.
};

struct Stages {
  std::vector<Stage> list;
  // Each Fused node of the whole plan: its stage, and the node that stands for it there.
  std::unordered_map<Node, std::pair<size_t, Node>> kernels;
  // Empty if one stage is the whole plan.
  std::vector<Slot> slots;
  std::vector<size_t> output_slots;
};

Stages divide(Graph plan, const Placement& placement);

}  // namespace fusewright::core
