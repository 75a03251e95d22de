// A graph compiled for its shapes, which any number of threads may run.
#pragma once

#include "runtime/stages.hpp"

namespace fusewright::core {

using TensorList = std::span<fw_tensor* const>;

inline bool same_type(fw_type a, fw_type b) {
  return a.dtype == b.dtype && std::equal(a.dims, a.dims + a.rank, b.dims, b.dims + b.rank);
}

// A stage in the form that runs.
struct CompiledStage {
  std::shared_ptr<BackendInstance> backend{};  // Null for a host function.
  std::shared_ptr<void> executable{};
  const Definition* op = nullptr;
};

class Workspace;

class CompiledProgram {
public:
  CompiledProgram(const fw_pipeline& pipeline, OwnedGraph graph, const fw_observer* observer);
  ~CompiledProgram();

  Graph plan() const { return plan_; }
  void report(Node kernel, AttrsRef facts) const;
  void run(TensorList inputs, std::span<fw_tensor*> outputs, double* seconds) const;

private:
  Attrs stage_report(size_t index, Node kernel) const;
  void check_arguments(TensorList inputs, TensorList outputs) const;
  std::unique_ptr<Workspace> take_workspace() const;

  OwnedGraph plan_;
  Stages stages_;
  std::vector<CompiledStage> compiled_;
  std::vector<fw_type> input_types_;
  std::vector<fw_type> output_types_;
  mutable std::mutex idle_mutex_;
  mutable std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace fusewright::core

struct fw_program {
  std::shared_ptr<const fusewright::core::CompiledProgram> compiled;
};
