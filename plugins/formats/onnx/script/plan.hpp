// Gathering the operations that the model's outputs need into parts.
#pragma once

#include "script/cut_sets.hpp"

namespace fusewright::onnx {

struct Group {
  std::vector<const Operation*> operations;  // Producers first.
  Slots outputs;

  // Set once the groups have become parts.
  size_t part = 0;
  Slots arguments{};
};

struct Plan {
  // The operations of a block that wait for the same cuts.
  std::map<const Block*, std::map<CutSet, Group>> groups;
  // For a loop that collects values: what gives them if there is no trip.
  std::map<const Operation*, Group> without_trips;
  std::set<const Operation*> host_operations;
  // By slot: whether its register is read.
  std::vector<bool> needed;

  bool needs(Slot slot) const { return slot != kAbsent && needed[slot]; }
};

Plan make_plan(Flow& flow);

// The empty result of a loop with no trip, by its body's declared type. None if the importer can
// build the body, and so learn the exact type.
Tensor declared_empty_result(const Operation& loop, size_t output);

}  // namespace fusewright::onnx
