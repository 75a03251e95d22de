#include "runtime/workspace.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>

namespace fusewright::core {
namespace {

void copy_bytes(fw_tensor* to, fw_tensor* from, size_t bytes) {
  if (bytes > 0 && fw_tensor_data(to) != fw_tensor_data(from))
    std::memcpy(fw_tensor_data(to), fw_tensor_data(from), bytes);
}

}  // namespace

Workspace::Workspace(Graph plan, const Stages& stages, const std::vector<CompiledStage>& compiled)
    : plan_(plan), stages_(stages), compiled_(compiled), results_(plan.output_count()) {
  for (const Value value : plan.inputs()) argument_bytes_.push_back(value.bytes());
  for (const Value value : plan.outputs()) argument_bytes_.push_back(value.bytes());
  extents_.reserve(argument_bytes_.size());
  for (const CompiledStage& stage : compiled) {
    std::shared_ptr<void>& kept = contexts_.emplace_back();
    if (!stage.backend) continue;
    void* context = nullptr;
    stage.backend->check(stage.backend->calls().new_context(stage.executable.get(), &context));
    kept.reset(context, stage.backend->calls().free_context);
  }
  if (!stages.slots.empty()) allocate_slots();
}

// A buffer serves again, for a value of its type, once its last reader has run.
void Workspace::allocate_slots() {
  const std::vector<Slot>& slots = stages_.slots;
  const size_t input_count = plan_.input_count();
  std::vector<size_t> last_use(slots.size());
  for (size_t index = 0; index < stages_.list.size(); ++index) {
    const Stage& stage = stages_.list[index];
    for (const size_t slot : stage.outputs) last_use[slot] = index;
    for (const size_t slot : stage.inputs) last_use[slot] = index;
    arguments_.reserve(stage.inputs.size() + stage.outputs.size());
  }
  stage_seconds_.resize(stages_.kernels.size());
  buffers_.resize(slots.size());
  for (const size_t slot : stages_.output_slots) {
    last_use[slot] = stages_.list.size();
    if (slot < input_count) buffers_[slot] = Tensor(slots[slot].type);
  }

  std::map<std::string, std::vector<Tensor>> spare;
  std::vector<std::vector<size_t>> ending(stages_.list.size() + 1);
  for (size_t index = 0; index < stages_.list.size(); ++index) {
    for (const size_t slot : stages_.list[index].outputs) {
      if (slots[slot].output) continue;
      std::vector<Tensor>& fitting = spare[text(slots[slot].type)];
      if (fitting.empty()) fitting.emplace_back(slots[slot].type);
      buffers_[slot] = fitting.back();
      fitting.pop_back();
      ending[last_use[slot]].push_back(slot);
    }
    for (const size_t slot : ending[index]) spare[text(slots[slot].type)].push_back(buffers_[slot]);
  }
  for (size_t slot = 0; slot < slots.size(); ++slot)
    slots_.push_back((slots[slot].constant ? slots[slot].constant : buffers_[slot]).handle());
}

void Workspace::run(TensorList inputs, std::span<fw_tensor*> outputs, double* seconds) {
  refuse_overlap(inputs, outputs);
  std::vector<Tensor> fresh;
  for (size_t i = 0; i < outputs.size(); ++i) {
    results_[i] =
        outputs[i] != nullptr ? outputs[i] : fresh.emplace_back(plan_.output(i).type()).handle();
  }
  if (stages_.slots.empty()) {
    run_stage(0, inputs, results_, seconds);
  } else {
    run_stages(inputs, results_, seconds);
  }
  for (Tensor& tensor : fresh) tensor.release();
  std::ranges::copy(results_, outputs.begin());
}

// Inputs may overlap one another. An output may only coincide with the input that it updates.
void Workspace::refuse_overlap(TensorList inputs, TensorList outputs) {
  extents_.clear();
  const auto add = [&](fw_tensor* tensor, size_t argument) {
    const auto begin = reinterpret_cast<uintptr_t>(fw_tensor_data(tensor));
    const size_t bytes = argument_bytes_[argument];
    if (bytes > 0) extents_.push_back({begin, begin + bytes, argument});
  };
  for (size_t i = 0; i < inputs.size(); ++i) add(inputs[i], i);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != nullptr) add(outputs[i], inputs.size() + i);
  }
  std::ranges::sort(extents_, {}, [](const Extent& e) { return std::pair(e.begin, e.argument); });

  const auto check = [&](const Extent& output, const Extent& other) {
    const size_t index = output.argument - inputs.size();
    if (other.begin == output.begin && plan_.output_updates(index) == other.argument) return;
    const bool is_input = other.argument < inputs.size();
    fail("output '", plan_.output_name(index), "' shares memory with ",
         is_input ? "input '" + plan_.input(other.argument).name()
                  : "output '" + plan_.output_name(other.argument - inputs.size()),
         "'");
  };
  // Each extent meets those that start inside it. Only inputs that overlap can make that slow.
  for (auto first = extents_.begin(); first != extents_.end(); ++first) {
    for (auto next = first + 1; next != extents_.end() && next->begin < first->end; ++next) {
      if (next->argument >= inputs.size()) check(*next, *first);
      if (first->argument >= inputs.size()) check(*first, *next);
    }
  }
}

void Workspace::run_stages(TensorList inputs, TensorList outputs, double* seconds) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    // An input that is also an output is saved first, since an update may overwrite it.
    if (buffers_[i]) copy_bytes(buffers_[i].handle(), inputs[i], argument_bytes_[i]);
    if (!buffers_[i]) slots_[i] = inputs[i];
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const size_t slot = stages_.output_slots[i];
    if (stages_.slots[slot].output == i) slots_[slot] = outputs[i];
  }
  for (size_t index = 0; index < stages_.list.size(); ++index) {
    const Stage& stage = stages_.list[index];
    arguments_.clear();
    for (const size_t slot : stage.inputs) arguments_.push_back(slots_[slot]);
    for (const size_t slot : stage.outputs) arguments_.push_back(slots_[slot]);
    const TensorList all = arguments_;
    run_stage(index, all.first(stage.inputs.size()), all.last(stage.outputs.size()),
              seconds != nullptr ? stage_seconds_.data() : nullptr);
    for (size_t k = 0; seconds != nullptr && k < stage.kernel_places.size(); ++k)
      seconds[stage.kernel_places[k]] = stage_seconds_[k];
  }
  for (size_t i = 0; i < outputs.size(); ++i)
    copy_bytes(outputs[i], slots_[stages_.output_slots[i]], argument_bytes_[inputs.size() + i]);
}

void Workspace::run_stage(size_t index, TensorList inputs, TensorList outputs, double* seconds) {
  const CompiledStage& stage = compiled_[index];
  if (stage.backend) {
    return stage.backend->check(stage.backend->calls().run(contexts_[index].get(), inputs.data(),
                                                           inputs.size(), outputs.data(),
                                                           outputs.size(), seconds));
  }
  const auto start = std::chrono::steady_clock::now();
  const fw_operator_def& op = stage.op->op;
  check_plugin(
      op.compute(op.self, inputs.data(), inputs.size(), stages_.list[index].opaque.attrs().handle(),
                 outputs.data(), outputs.size()),
      *stage.op);
  if (seconds != nullptr)
    *seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace fusewright::core
