// All the memory that one caller needs to run a program.
#pragma once

#include "runtime/program.hpp"

namespace fusewright::core {

class Workspace {
public:
  Workspace(Graph plan, const Stages& stages, const std::vector<CompiledStage>& compiled);

  // A null entry of `outputs` gets a new tensor, if the run succeeds.
  void run(TensorList inputs, std::span<fw_tensor*> outputs, double* seconds);

private:
  // The bytes of one argument. Inputs are numbered first, then outputs.
  struct Extent {
    uintptr_t begin;
    uintptr_t end;
    size_t argument;
  };

  void allocate_slots();
  void refuse_overlap(TensorList inputs, TensorList outputs);
  void run_stages(TensorList inputs, TensorList outputs, double* seconds);
  void run_stage(size_t index, TensorList inputs, TensorList outputs, double* seconds);

  Graph plan_;
  const Stages& stages_;
  const std::vector<CompiledStage>& compiled_;
  std::vector<std::shared_ptr<void>> contexts_;
  std::vector<size_t> argument_bytes_;
  std::vector<Extent> extents_;
  std::vector<fw_tensor*> results_;
  // Only for a plan of several stages.
  std::vector<Tensor> buffers_;
  std::vector<fw_tensor*> slots_;
  std::vector<fw_tensor*> arguments_;
  std::vector<double> stage_seconds_;
};

}  // namespace fusewright::core
