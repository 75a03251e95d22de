#include "runtime/program.hpp"

#include <cstring>

namespace fusewright::cuda {
namespace {

using lowering::Location;

constexpr int64_t alignment = 256;

// Inputs and outputs have memory of their own on the device, so an update needs no snapshot, and
// the addresses in the captured graph never change.
class Context : public RunContext {
public:
  explicit Context(const Program& program) : program_(program) {
    const Status clear;
    status_ = keep(sizeof clear, &clear);
    inputs_ = place(program.plan.inputs(), 0).first;
    offsets_.resize(program.storage.arena.size());
    const int64_t arena_bytes = program.storage.arena.lay_out({}, offsets_);
    std::tie(outputs_, scratch_) = place(program.plan.outputs(), arena_bytes);
    is_read_.resize(inputs_.size());
    is_written_.resize(outputs_.size());
    std::vector<Step> steps;
    for (size_t kernel = 0; kernel < program.kernels.size(); ++kernel) {
      for (const Program::Call& call : program.kernels[kernel].calls) {
        steps.push_back(step_for(kernel, call));
      }
    }
    for (const lowering::Copy& copy : program.storage.copies) {
      if (copy.from.kind == Location::Kind::Input) is_read_[copy.from.position] = 1;
    }
    runner_ = program.module->new_runner(std::move(steps), scratch_);
  }

  void run(std::span<fw_tensor* const> inputs, std::span<fw_tensor* const> outputs,
           double* seconds) override {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_read_[i] != 0) runner_->upload(inputs_[i], fw_tensor_data(inputs[i]));
    }
    runner_->run({seconds, seconds != nullptr ? program_.kernels.size() : 0});
    check_status();
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (is_written_[i] != 0) runner_->download(fw_tensor_data(outputs[i]), outputs_[i]);
    }
    for (const lowering::Copy& copy : program_.storage.copies) {
      void* output = fw_tensor_data(outputs[copy.output]);
      if (copy.from.kind == Location::Kind::Constant) {
        std::memcpy(output, copy.from.constant.data(), copy.bytes.pin());
      } else {
        runner_->download(output, {address_of(copy.from), copy.bytes.pin()});
      }
    }
  }

private:
  Region keep(int64_t bytes, const void* contents) {
    return {memory_.emplace_back(program_.device->allocate(bytes, contents)).get(), bytes};
  }

  // One allocation, with the values after its first `start` bytes.
  std::pair<std::vector<Region>, Region> place(const Values& values, int64_t start) {
    int64_t end = lowering::round_up(start, alignment);
    Ints offsets;
    for (const Value value : values) {
      offsets.push_back(end);
      end += lowering::round_up(value.bytes() + 1, alignment);
    }
    const Region whole = keep(end + alignment, nullptr);
    std::vector<Region> regions(values.size());
    for (size_t i = 0; i < values.size(); ++i) {
      regions[i] = {whole.address + offsets[i], values[i].bytes()};
    }
    return {regions, whole};
  }

  char* address_of(const Location& location) {
    switch (location.kind) {
      case Location::Kind::Input:
        is_read_[location.position] = 1;
        return inputs_[location.position].address;
      case Location::Kind::Output:
        is_written_[location.position] = 1;
        return outputs_[location.position].address;
      case Location::Kind::Constant: return program_.constants.at(location.constant.id()).get();
      default: return scratch_.address + offsets_[location.position];
    }
  }

  Step step_for(size_t kernel, const Program::Call& call) {
    Step step{
        .kernel = kernel, .function = call.function, .launch = call.launch, .gemm = call.gemm};
    for (const BufferId id : call.operands) {
      char* address = address_of(program_.storage.buffers[kernel][id]);
      step.arguments.push_back(address);
      step.regions.push_back({address, program_.kernels[kernel].buffer_bytes[id]});
    }
    if (call.gemm) return step;
    if (program_.functions[call.function].has_table) {
      step.regions.push_back(keep(std::ssize(step.arguments) * sizeof(void*),
                                  static_cast<const void*>(step.arguments.data())));
      step.arguments = {step.regions.back().address};
    }
    step.arguments.push_back(status_.address);
    step.regions.push_back(status_);
    return step;
  }

  void check_status() {
    Status status;
    runner_->download(&status, status_);
    if (status.bad_extent == 0) return;
    const Status clear;
    runner_->upload(status_, &clear);
    fail("index ", status.bad_index, " is out of range for an axis of ", status.bad_extent - 1,
         " elements");
  }

  const Program& program_;
  std::vector<Memory> memory_;
  Region status_;
  Ints offsets_;    // In the arena.
  Region scratch_;  // The arena, and then the outputs.
  std::vector<Region> inputs_;
  std::vector<Region> outputs_;
  std::vector<char> is_read_;
  std::vector<char> is_written_;
  std::unique_ptr<Runner> runner_;
};

}  // namespace

std::unique_ptr<RunContext> Program::new_context() const {
  if (device == nullptr) fail(why_no_device);
  return std::make_unique<Context>(*this);
}

void Program::report(Node kernel, AttrsRef facts) const {
  if (!kernel) {
    size_t launches = 0;
    for (const Kernel& each : kernels) launches += each.calls.size();
    facts.set("kernels", launches);
    facts.set("arena_bytes", storage.arena.hinted_bytes());
    if (is_emulated) facts.set("emulated", true);
    return;
  }
  const Kernel& compiled = kernels[positions.at(kernel)];
  std::string code;
  for (const Call& call : compiled.calls) {
    code += call.gemm ? "// A call of cuBLAS.\n" : functions[call.function].text;
  }
  facts.set("schedule", compiled.schedule);
  facts.set("code", code);
  facts.set("bytes", compiled.cost.bytes);
  facts.set("flops", static_cast<int64_t>(std::min(compiled.cost.flops, 1e18)));
}

}  // namespace fusewright::cuda
