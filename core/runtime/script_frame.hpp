// One caller's run of a script: its registers, and the memory that it keeps for its next run.
#pragma once

#include "runtime/script_part.hpp"

namespace fusewright::core {

struct Cancellation {
  bool (*is_wanted)(void* self) = nullptr;
  void* self = nullptr;

  void check() const {
    if (is_wanted != nullptr && is_wanted(self)) throw Error(kCancelled, "the run was cancelled");
  }
};

// Sees a script run, and may steer it.
class ScriptWatcher {
public:
  virtual ~ScriptWatcher() = default;
  virtual void before_part(const CheckedStep& step, TensorList operands,
                           std::span<const FixedAxes> fixed) = 0;
  // It may put others in their place.
  virtual void before_call(std::span<fw_tensor*> operands) = 0;
  // The way that the `if` at that step is to go.
  virtual bool branch(size_t step, bool truth) = 0;
  virtual bool allows_trip(const CheckedStep& loop, int64_t trip) = 0;
};

class ScriptFrame {
public:
  ScriptFrame(const fw_script& script, std::deque<PartPrograms>& parts, ScriptWatcher* watcher);

  Register& operator[](fw_register index) { return registers_[index + 1]; }
  // Runs the steps up to `return`, whose registers it leaves to be read.
  void run(Caller& caller, const Cancellation& cancellation);
  // Empties the registers, and lets go of the spare tensors that are in use, or larger than that.
  void clear(int64_t most_kept_bytes);

private:
  struct StepState {
    std::vector<Spares> spares;           // By result.
    std::vector<Collection> collections;  // For an END.
    // For a LOOP.
    int64_t trip = 0;
    int64_t limit = 0;
    bool limit_is_fixed = false;
  };

  // Gives the step that comes next.
  size_t execute(size_t at, Caller& caller, const Cancellation& cancellation);
  void run_part(const CheckedStep& step, StepState& state, Caller& caller);
  void call(const CheckedStep& step, StepState& state);
  void copy(const CheckedStep& step);
  void edit_sequence(const CheckedStep& step);
  void enter_loop(const CheckedStep& loop, StepState& state);
  size_t next_trip(size_t at, const Cancellation& cancellation);

  void set(fw_register index, Register value);
  void set_number(fw_register index, DType dtype, int64_t number, Spares& spares);
  const Tensor& tensor_at(const CheckedStep& step, size_t input);
  const Sequence& sequence_at(const CheckedStep& step, size_t input);
  int64_t number_at(const CheckedStep& step, size_t input);
  bool truth_of(fw_register index);

  const std::vector<CheckedStep>& steps_;
  std::deque<PartPrograms>& parts_;
  ScriptWatcher* watcher_;           // May be null.
  std::vector<Register> registers_;  // The first stands for FW_NO_REGISTER.
  std::vector<StepState> states_;
  // Room for the step that is running.
  std::vector<fw_tensor*> operands_;
  std::vector<FixedAxes> operands_fixed_;
  std::vector<fw_tensor*> results_;
  std::vector<Register> staged_;
};

}  // namespace fusewright::core
