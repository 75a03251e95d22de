// A graph compiled for the shapes that its guards allow, which any number of threads may run.
#pragma once

#include "runtime/caller.hpp"
#include "runtime/input_pattern.hpp"
#include "runtime/segments.hpp"

namespace fusewright::core {

// A segment in the form that runs.
struct CompiledSegment {
  std::shared_ptr<BackendInstance> backend{};  // Null for a host function.
  std::shared_ptr<void> executable{};
  const Definition* op = nullptr;
  Attrs attrs{};  // Of that operator.
};

using BackendFinder = std::function<std::shared_ptr<BackendInstance>(const std::string& name)>;

class Workspace;

class CompiledProgram {
public:
  CompiledProgram(const fw_pipeline& pipeline, OwnedGraph graph, const fw_observer* observer);
  ~CompiledProgram();

  // ---- saved/program_record.cpp ----
  // Its plan has the inputs, the outputs and the guards, and one node for all else.
  CompiledProgram(fw_reader* handle, fw_host* host, const BackendFinder& backends);
  void save(fw_writer* handle) const;

  bool is_loaded() const { return loaded_kernels_.has_value(); }
  Graph plan() const { return plan_; }
  const std::vector<SymbolicType>& symbolic_outputs() const { return output_types_; }
  void report(Node kernel, AttrsRef facts) const;
  // None if it does not take these inputs.
  std::optional<std::vector<Type>> output_types(TensorList inputs) const;
  // Checks the inputs, and finds the symbols in them.
  void run(TensorList inputs, std::span<fw_tensor*> outputs, double* seconds,
           DeviceRun* device_run = nullptr) const;
  // For a caller that has done both.
  void run(TensorList inputs, std::span<fw_tensor*> outputs, double* seconds, Caller& caller) const;
  // Frees the memory of callers that are not running.
  void shrink() const;

private:
  Attrs segment_report(size_t index, Node kernel) const;
  void find_pattern();

  OwnedGraph plan_;
  Segments segments_;
  std::vector<CompiledSegment> compiled_;
  InputPattern pattern_;
  std::vector<SymbolicType> output_types_;
  std::optional<int64_t> loaded_kernels_;
  mutable IdlePool<Workspace> workspaces_;
  mutable IdlePool<Caller> callers_;
};

}  // namespace fusewright::core

struct fw_program {
  std::shared_ptr<const fusewright::core::CompiledProgram> compiled;
};
