// What `run` and `bench` do with a model that has a script.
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
  // `kernels`, with each program counted once, and whether a backend is `emulated` or `simulated`.
  Attrs report() const;

private:
  Session session_;
  Tensors inputs_;
  Tensors first_outputs_;
  double first_seconds_ = 0;
};

}  // namespace fusewright::cli
