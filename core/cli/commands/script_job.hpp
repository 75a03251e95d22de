// What `run` and `bench` do with a model that has a script, or that is a saved program.
#pragma once

#include "cli/job.hpp"

namespace fusewright::cli {

class ScriptJob {
public:
  // It runs the script once, since only a run says which programs are needed.
  explicit ScriptJob(Job& job);

  const Tensors& first_outputs() const { return first_outputs_; }
  Tensors run() const { return session_.run(inputs_); }
  std::string headline() const;
  // Of the program that has run, if there is no script. It says which inputs are updated.
  Graph only_plan() const { return only_plan_; }
  // `kernels`, with each program counted once, and whether a backend is `emulated` or `simulated`.
  Attrs report() const;

private:
  Stopwatch stopwatch_;
  bool is_saved_;
  Session session_;
  Tensors inputs_;
  Tensors first_outputs_;
  Graph only_plan_;
  double first_seconds_ = 0;
};

}  // namespace fusewright::cli
