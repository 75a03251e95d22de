// Runs passes, and does their chores: timing, verifying, noticing changes and telling the observer.
#pragma once

#include <set>

#include "pipeline/pipeline.hpp"

namespace fusewright::core {

// One graph's way through a pipeline.
class Driver {
public:
  Driver(const fw_pipeline& pipeline, Graph graph, const fw_observer* observer);

  void run_passes();
  // Runs one piece of work as the pass `name`, and says whether it changed the graph. `culprit` is
  // blamed for a graph that it leaves invalid.
  bool run_as_pass(const std::string& name, const std::string& culprit,
                   const std::function<void()>& work);
  // On behalf of the running pass. An error from the observer is thrown when the pass returns.
  void remark(Node node, bool applied, const char* reason) noexcept;
  void repeat_for_recipes(const Step& step, const std::string& before);

  const fw_pipeline& pipeline() const { return pipeline_; }
  PriceCache& prices() { return prices_; }

private:
  // A pass that asked to run again, with the operators that it had left.
  struct Repeat {
    const Step* step;
    std::string before;
    std::multiset<std::string> recipes;
  };

  bool run_repeats_before(const Definition& next);
  bool run_steps(const Steps& steps);
  bool run_pass(const Step& step);
  // Says whether the work recorded any guard.
  bool run_and_remark_pins(const std::string& name, const std::function<void()>& work);

  const fw_pipeline& pipeline_;
  Graph graph_;
  fw_observer observer_{};
  PriceCache prices_;
  std::string running_;
  std::vector<Repeat> repeats_;
  std::unique_ptr<fw_error, decltype(&fw_error_free)> observer_error_{nullptr, fw_error_free};
};

}  // namespace fusewright::core
