// Runs a script on made-up and given inputs, to learn what its parts are given: a size from data
// has no type rule, and a branch is only known by taking it.
#pragma once

#include "runtime/script_runner.hpp"
#include "saving/space.hpp"

namespace fusewright::core {

// The operands of one run of a part.
struct Sighting {
  Sample sample;
  std::vector<FixedAxes> fixed;
  std::map<std::string, int64_t> sizes;  // The model's own free extents in that trial.
};

class Trials : ScriptWatcher {
public:
  Trials(const fw_pipeline& pipeline, const OpenModel& model, const fw_script& script);

  // Tries the space at several sizes, with much data and little, and down each branch. It narrows
  // the variables that need no 0. `example` is empty, or has the inputs of the space's base.
  void explore(Space& space, TensorList example);
  // By part, and then by the types and ranks of the operands.
  const std::vector<std::map<std::string, std::vector<Sighting>>>& sightings() const {
    return sightings_;
  }

private:
  struct Trial {
    Tensors inputs;
    std::map<std::string, int64_t> sizes{};
    bool is_made_up = true;
    std::map<size_t, bool> forced{};  // By step.
    // A mask keeps only so many elements.
    std::optional<int64_t> kept_elements{};
  };

  Trial trial_at(const Space& space, const Ints& point, TensorList example);
  // Gives the outputs. What it saw is kept only by `keep`.
  Tensors run(const Trial& trial);
  std::optional<Tensors> try_run(const Trial& trial);
  void keep(const Trial& trial);
  void vary_sizes(Space& space, TensorList example);
  void force_branches();

  void before_part(const CheckedStep& step, TensorList operands,
                   std::span<const FixedAxes> fixed) override;
  void before_call(std::span<fw_tensor*> operands) override;
  bool branch(size_t step, bool truth) override;
  bool allows_trip(const CheckedStep& loop, int64_t trip) override;

  const OpenModel& model_;
  ProgramCache::Shared shared_;
  ScriptRunner runner_;
  std::vector<std::map<std::string, std::vector<Sighting>>> sightings_;
  std::set<std::string> sighted_;
  std::set<std::pair<size_t, bool>> taken_;
  std::map<size_t, Trial> reaching_;  // By the step of each `if`, a trial that gets there.
  uint64_t seed_ = 0;
  // Of the trial that is running.
  const Trial* trial_ = nullptr;
  std::vector<std::pair<size_t, Sighting>> seen_;
  std::set<std::pair<size_t, bool>> branches_;
  std::set<std::string> seen_keys_;
  Tensors thinned_;
};

}  // namespace fusewright::core
