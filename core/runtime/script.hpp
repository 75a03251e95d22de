// A model's script as its format wrote it, checked, and with what running it needs worked out.
#pragma once

#include <fusewright/script.hpp>

#include "loader/host.hpp"

namespace fusewright::core {

struct CheckedStep : ScriptStep {
  const Definition* callee = nullptr;
  // For IF, its ELSE or END; for ELSE and LOOP, their END; for END, its IF or LOOP.
  size_t partner = 0;
  // For LOOP and END, one entry for each value that is scanned or collected.
  Ints axes{};
  Ints reversed{};
  Tensor constant{};
  // The registers that nothing needs once the run is past this step.
  Registers ending{};
};

struct ScriptPart {
  std::vector<Port> inputs;
  decltype(fw_part_def::build) build = nullptr;
  std::shared_ptr<void> self;
};

}  // namespace fusewright::core

struct fw_script {
public:
  using CheckedStep = fusewright::core::CheckedStep;
  using ScriptPart = fusewright::core::ScriptPart;

  fw_script(fw_host* host, size_t input_count, size_t output_count)
      : host_(host), input_count_(input_count), output_count_(output_count) {}

  fw_host* host() const { return host_; }
  const std::vector<CheckedStep>& steps() const { return steps_; }
  const std::vector<ScriptPart>& parts() const { return parts_; }
  size_t register_count() const { return register_count_; }

  size_t add(ScriptPart part);
  void add(CheckedStep step);
  // After the last step.
  void finish();
  std::string print() const;

private:
  void check_counts(const CheckedStep& step) const;
  void pair_up(CheckedStep& step);
  void find_endings();

  fw_host* host_;
  size_t input_count_;
  size_t output_count_;
  size_t register_count_ = input_count_;
  std::vector<CheckedStep> steps_;
  std::vector<ScriptPart> parts_;
  std::vector<size_t> open_;  // Each IF, ELSE and LOOP that has no END yet.
};
