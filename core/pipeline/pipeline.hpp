// A pipeline with every name resolved and every option checked.
#pragma once

#include <optional>

#include "pipeline/backend.hpp"
#include "pipeline/extent_ranges.hpp"

namespace fusewright::core {

// One pass; or, with no definition, a `repeat` of other steps.
struct Step {
  Yaml name;  // As written, with its place.
  Choice pass{};
  std::string directory{};  // The base of relative paths in its options.
  std::vector<Step> repeated{};
  int64_t most_rounds = 0;

  bool is_repeat() const { return name.scalar == "repeat"; }
};

using Steps = std::vector<Step>;

// Visits the passes in order, those inside a `repeat` included.
template <class StepList, class Visit>
void for_each_pass(StepList& steps, const Visit& visit) {
  for (auto& step : steps) {
    if (step.is_repeat()) {
      for_each_pass(step.repeated, visit);
    } else {
      visit(step);
    }
  }
}

Names pass_names(const Steps& steps);

}  // namespace fusewright::core

// A copy shares the backends, until either is edited.
struct fw_pipeline {
  fusewright::core::HostRef host;
  fusewright::core::Libraries libraries{};
  fusewright::core::Steps steps{};
  fusewright::core::Choice backend_choice{};
  std::optional<fusewright::core::Choice> fallback_choice{};
  std::map<std::string, fusewright::core::Choice> formats{};
  bool fast_math = false;
  bool deterministic = false;
  std::optional<bool> pin_shapes{};
  fusewright::core::ExtentRanges extents{};
  std::string directory{};
  std::string cache_directory{};

  std::shared_ptr<fusewright::core::BackendInstance> backend{};
  std::shared_ptr<fusewright::core::BackendInstance> fallback{};  // May be null.

  fusewright::Attrs settings(const std::string& base_directory) const;
  // Why each set of input shapes gets a program of its own; empty if it does not.
  std::string why_shapes_are_pinned() const;
  // Makes new backends from the present choices and settings.
  void renew_backends();
  // Fails with the reason if a pass stands where it cannot work.
  void check_order() const;
};
