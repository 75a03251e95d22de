#include "runtime/script_runner.hpp"

#include <algorithm>

#include "ir/tensor_link.hpp"
#include "runtime/device_run.hpp"

namespace fusewright::core {
namespace {

// Larger tensors go back to the allocator between runs, unless the caller gives the outputs too.
constexpr int64_t kMostSpareBytes = int64_t{256} << 10;

std::span<const char> memory_of(fw_tensor* handle) {
  const Tensor tensor(handle);
  return tensor ? std::span(static_cast<const char*>(address_of(handle)), tensor.bytes())
                : std::span<const char>();
}

bool overlap(std::span<const char> a, std::span<const char> b) {
  const std::less<> before;
  return !a.empty() && !b.empty() && before(a.data(), b.data() + b.size()) &&
         before(b.data(), a.data() + a.size());
}

}  // namespace

std::vector<std::vector<Port>> ports_of_parts(const OpenModel& model, const fw_script& script) {
  std::vector<std::vector<Port>> ports;
  for (const ScriptPart& part : script.parts()) ports.push_back(part.inputs);
  for (const CheckedStep& step : script.steps()) {
    for (size_t i = 0; step.kind == FW_STEP_PART && i < step.inputs.size(); ++i) {
      if (step.inputs[i] >= 0 && step.inputs[i] < std::ssize(model.inputs()))
        ports[step.part][i].dim_names = model.inputs()[step.inputs[i]].dim_names;
    }
  }
  return ports;
}

ScriptRunner::ScriptRunner(ProgramCache::Shared& shared, const OpenModel& model,
                           const fw_script& script, ScriptWatcher* watcher)
    : model_(model), script_(script), watcher_(watcher) {
  std::vector<std::vector<Port>> ports = ports_of_parts(model, script);
  for (size_t i = 0; i < ports.size(); ++i)
    parts_.emplace_back(shared, model, script, i, std::move(ports[i]));
}

void ScriptRunner::run(TensorList inputs, std::span<fw_tensor*> outputs, Caller& caller,
                       const Cancellation& cancellation) {
  if (inputs.size() != model_.inputs().size() || outputs.size() != model_.outputs().size())
    fail("the model has ", model_.inputs().size(), " inputs and ", model_.outputs().size(),
         " outputs, but was given ", inputs.size(), " and ", outputs.size());
  refuse_overlap(inputs, outputs);
  // A run that fails takes its frame with it.
  std::unique_ptr<ScriptFrame> frame = frames_.take();
  if (!frame) frame = std::make_unique<ScriptFrame>(script_, parts_, watcher_);
  bind_inputs(inputs, *frame);
  model_.naming_the_file([&] { frame->run(caller, cancellation); });
  deliver(*frame, outputs);
  frames_.put(std::move(frame));
}

void ScriptRunner::bind_inputs(TensorList inputs, ScriptFrame& frame) const {
  for (fw_register i = 0; i < std::ssize(inputs); ++i) {
    const Port& port = model_.inputs()[i];
    check_input(port, inputs[i] != nullptr ? fw_tensor_type(inputs[i]) : fw_type{});
    frame[i] = {Tensor(inputs[i])};
    for (size_t axis = 0; inputs[i] != nullptr && port.shape && axis < port.shape->size(); ++axis)
      frame[i].fixed |= FixedAxes{(*port.shape)[axis] >= 0} << axis;
  }
}

void ScriptRunner::refuse_overlap(TensorList inputs, TensorList outputs) const {
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr) continue;
    const std::span<const char> memory = memory_of(outputs[i]);
    const auto check = [&](TensorList others, const char* role, const std::vector<Port>& ports) {
      for (size_t k = 0; k < others.size(); ++k) {
        if (overlap(memory, memory_of(others[k])))
          fail("output '", model_.outputs()[i].name, "' shares memory with ", role, " '",
               ports[k].name, "'");
      }
    };
    check(inputs, "input", model_.inputs());
    check(outputs.first(i), "output", model_.outputs());
  }
}

void ScriptRunner::deliver(ScriptFrame& frame, std::span<fw_tensor*> outputs) const {
  const Registers& sources = script_.steps().back().inputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Port& port = model_.outputs()[i];
    const Tensor& result = frame[sources[i]].tensor;
    if (!result) fail("the output '", port.name, "' is not a tensor");
    if (port.dtype && result.dtype() != *port.dtype)
      fail("the output '", port.name, "' has the type ", result.dtype(), ", but is declared as ",
           *port.dtype);
    const Tensor given(outputs[i]);
    if (given && !same_type(fw_tensor_type(outputs[i]), fw_tensor_type(result.handle())))
      fail("output '", port.name, "' has the wrong ",
           given.dtype() != result.dtype() ? "type" : "shape", ": expected ", result.type(),
           ", given ", given.type());
  }
  Tensors made;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] != nullptr) copy_elements(outputs[i], frame[sources[i]].tensor.handle());
    if (outputs[i] == nullptr) made.push_back(frame[sources[i]].tensor);
  }
  frame.clear(made.empty() ? INT64_MAX : kMostSpareBytes);
  // A result may be an input, a constant or another result, and the caller is free to change it.
  for (Tensor& result : made) {
    if (is_unshared(result.handle())) continue;
    const Tensor own = new_result(fw_tensor_type(result.handle()));
    copy_elements(own.handle(), result.handle());
    result = own;
  }
  auto next = made.begin();
  for (fw_tensor*& output : outputs) {
    if (output == nullptr) output = next++->release();
  }
}

std::vector<ProgramCache::EntryRef> ScriptRunner::entries() {
  std::vector<ProgramCache::EntryRef> all;
  for (PartPrograms& part : parts_)
    std::ranges::move(part.cache().entries(), std::back_inserter(all));
  return all;
}

}  // namespace fusewright::core
