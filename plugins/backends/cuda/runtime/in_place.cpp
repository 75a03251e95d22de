#include "runtime/in_place.hpp"

#include <algorithm>

#include "lowering/memory/copies.hpp"

namespace fusewright::cuda {

void InPlaceFinder::add(const Plan& plan) {
  std::set<BufferId>& read = computed_with_.emplace_back();
  for (const lowering::ParallelLoop& group : plan.groups) {
    for (const Stage& stage : group.stages) {
      if (lowering::plain_copy(stage)) continue;
      for (const BufferId id : stage.reads()) read.insert(id);
    }
  }
}

bool InPlaceFinder::allows(const lowering::Storage& storage, size_t input, size_t output) const {
  using lowering::Location;
  if (std::ranges::count(storage.snapshots, output, &lowering::Snapshot::output) > 0) return false;
  const auto is_at = [](const Location& location, Location::Kind kind, size_t position) {
    return location.kind == kind && std::cmp_equal(location.position, position);
  };
  for (size_t kernel = 0; kernel < computed_with_.size(); ++kernel) {
    const std::vector<Location>& locations = storage.buffers[kernel];
    const auto is_output = [&](const Location& location) {
      return is_at(location, Location::Kind::Output, output);
    };
    const auto is_input = [&](BufferId id) {
      return is_at(locations[id], Location::Kind::Input, input);
    };
    if (std::ranges::any_of(locations, is_output) &&
        std::ranges::any_of(computed_with_[kernel], is_input)) {
      return false;
    }
  }
  return true;
}

}  // namespace fusewright::cuda
