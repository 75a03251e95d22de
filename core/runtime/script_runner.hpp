// A session's script, which any number of threads may run.
#pragma once

#include "runtime/script_frame.hpp"

namespace fusewright::core {

// Guards and the pipeline's `extents` go by the model's names for its extents, which these have.
std::vector<std::vector<Port>> ports_of_parts(const OpenModel& model, const fw_script& script);

class ScriptRunner {
public:
  ScriptRunner(ProgramCache::Shared& shared, const OpenModel& model, const fw_script& script,
               ScriptWatcher* watcher = nullptr);

  // As fw_session_run.
  void run(TensorList inputs, std::span<fw_tensor*> outputs, Caller& caller,
           const Cancellation& cancellation);
  std::vector<ProgramCache::EntryRef> entries();
  // Frees the memory of callers that are not running.
  void shrink() { frames_.clear(); }

private:
  void bind_inputs(TensorList inputs, ScriptFrame& frame) const;
  void refuse_overlap(TensorList inputs, TensorList outputs) const;
  void deliver(ScriptFrame& frame, std::span<fw_tensor*> outputs) const;

  const OpenModel& model_;
  const fw_script& script_;
  ScriptWatcher* watcher_;
  std::deque<PartPrograms> parts_;
  IdlePool<ScriptFrame> frames_;
};

}  // namespace fusewright::core
