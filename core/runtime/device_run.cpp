#include "runtime/device_run.hpp"

#include <algorithm>
#include <cstring>

#include "ir/remote.hpp"
#include "runtime/program.hpp"

namespace fusewright::core {

// It may outlive the run, on a tensor that the runtime keeps, and then does nothing.
struct DeviceRun::Copy : Remote {
  void* on_host(void* own) noexcept override {
    void* address = own != nullptr ? own : mirror.get();
    if (run == nullptr) return address;
    const int64_t bytes = tensor ? tensor.handle()->type.bytes() : 0;
    if (address == nullptr) {
      mirror = std::make_unique_for_overwrite<char[]>(bytes + 1);
      address = mirror.get();
    }
    try {
      if (is_on_device && !is_on_host)
        run->device_.copy({address, false}, {tensor.address(), true}, bytes, run->stream_);
    } catch (...) {
      if (!run->error_) run->error_ = std::current_exception();
      std::memset(address, 0, bytes);
    }
    is_on_host = true;
    is_on_device &= is_input;
    return address;
  }

  DeviceRun* run = nullptr;
  DeviceTensor tensor;
  std::unique_ptr<char[]> mirror;
  bool is_given = false;  // `tensor` is the caller's.
  bool is_input = false;  // And so nothing writes it.
  // Which sides hold the elements.
  bool is_on_device = false;
  bool is_on_host = false;
};

DeviceRun::DeviceRun(const fw_device& device, fw_stream stream)
    : device_(device), stream_(stream), is_capturing_(device.is_capturing(stream)) {}

DeviceRun::~DeviceRun() {
  for (const std::weak_ptr<Copy>& entry : copies_) {
    if (const std::shared_ptr<Copy> copy = entry.lock()) *copy = {};
  }
}

DeviceRun::Copy* DeviceRun::copy_of(const fw_tensor* tensor) {
  auto* copy = static_cast<Copy*>(remote_of(tensor).get());
  return copy != nullptr && copy->run != nullptr ? copy : nullptr;
}

DeviceRun::Copy& DeviceRun::attach(fw_tensor* tensor) {
  if (Copy* known = copy_of(tensor)) return *known;
  if (copies_.size() > 2 * swept_size_ + 64) {
    std::erase_if(copies_, [](const std::weak_ptr<Copy>& entry) { return entry.expired(); });
    swept_size_ = copies_.size();
  }
  const auto copy = std::make_shared<Copy>();
  copy->run = this;
  copies_.push_back(copy);
  remote_of(tensor) = copy;
  return *copy;
}

Tensor DeviceRun::stand_in(const fw_operand& operand, bool is_input, size_t position) {
  const auto name = [&] { return text(is_input ? "input " : "output ", position); };
  if (operand.on_host != nullptr && operand.on_device != nullptr)
    fail(name(), " is given both on the host and on the device");
  if (operand.on_device == nullptr) {
    if (is_capturing_ && (operand.on_host != nullptr || !is_input))
      need_host(text(name(), " is not given on the device"));
    if (!is_input && operand.on_host != nullptr) host_outputs_.push_back(operand.on_host);
    return Tensor(operand.on_host);
  }
  const fw_device_id id = operand.on_device->device.id;
  if (id.type != device_.id.type || id.index != device_.id.index)
    check_same_device(id, device_.id, name());
  if (!is_input && operand.on_device->is_read_only) fail(name(), " is read-only");
  Tensor tensor = new_tensor_without_memory(operand.on_device->type);
  Copy& copy = attach(tensor.handle());
  copy.tensor = DeviceTensor(operand.on_device);
  copy.is_given = true;
  copy.is_input = copy.is_on_device = is_input;
  return tensor;
}

void DeviceRun::run(std::span<const fw_operand> inputs, std::span<fw_operand> outputs,
                    const Body& body) {
  Tensors given;
  Tensors results;
  for (size_t i = 0; i < inputs.size(); ++i) given.push_back(stand_in(inputs[i], true, i));
  for (size_t i = 0; i < outputs.size(); ++i) results.push_back(stand_in(outputs[i], false, i));
  try {
    body({detail::as_handles(given), given.size()}, {detail::as_handles(results), results.size()});
  } catch (...) {
    throw_if_failed();
    throw;
  }
  throw_if_failed();
  std::vector<DeviceTensor> made(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].on_host == nullptr) made[i] = finished(results[i].handle());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].on_device == nullptr) outputs[i].on_device = made[i].release();
  }
}

DeviceTensor DeviceRun::finished(fw_tensor* result) {
  const fw_place from = to_read(result);
  if (!from.is_on_device) device_.copy(to_write(result), from, Tensor(result).bytes(), stream_);
  return copy_of(result)->tensor;
}

fw_place DeviceRun::to_read(fw_tensor* tensor) const {
  const Copy* copy = copy_of(tensor);
  if (copy != nullptr && copy->is_on_device) return {copy->tensor.address(), true};
  return {fw_tensor_data(tensor), false};
}

fw_place DeviceRun::to_write(fw_tensor* tensor) {
  if (std::ranges::count(host_outputs_, tensor) > 0) return {fw_tensor_data(tensor), false};
  Copy& copy = attach(tensor);
  const Type type = Tensor(tensor).type();
  if (!copy.is_given && (!copy.tensor || copy.tensor.handle()->type != type))
    copy.tensor = device_.allocate(type, stream_);
  copy.is_on_device = true;
  copy.is_on_host = false;
  return {copy.tensor.address(), true};
}

bool DeviceRun::suits(const BackendInstance& backend) const {
  if (&backend == device_.backend.get()) return true;
  if (&backend.definition() == &device_.backend->definition())
    fail("the device is of another pipeline, or of this one before it was edited");
  return false;
}

void DeviceRun::run_segment(void* context, TensorList inputs, TensorList outputs) {
  throw_if_failed();
  places_.clear();
  for (fw_tensor* input : inputs) places_.push_back(to_read(input));
  // Only the run counter can be there. A replay would draw the same numbers each time.
  if (!std::ranges::all_of(places_, &fw_place::is_on_device))
    need_host("the model draws random numbers");
  for (fw_tensor* output : outputs) places_.push_back(to_write(output));
  device_.backend->check(device_.calls().run(context, places_.data(), inputs.size(),
                                             places_.data() + inputs.size(), outputs.size(),
                                             stream_));
}

void DeviceRun::need_host(std::string_view why) const {
  throw_if_failed();
  if (is_capturing_) fail("the run cannot be captured into a graph, since ", why);
}

void DeviceRun::throw_if_failed() const {
  if (error_) std::rethrow_exception(error_);
}

const void* address_of(fw_tensor* tensor) {
  const DeviceRun::Copy* copy = DeviceRun::copy_of(tensor);
  return copy != nullptr && copy->is_given ? copy->tensor.address() : fw_tensor_data(tensor);
}

void copy_elements(fw_tensor* to, fw_tensor* from) {
  const fw_type type = fw_tensor_type(from);
  const int64_t bytes =
      element_count({type.dims, type.rank}) * static_cast<int64_t>(fw_dtype_bytes(type.dtype));
  if (bytes == 0 || to == from) return;
  const DeviceRun::Copy* copy = DeviceRun::copy_of(from);
  if (copy == nullptr || !copy->is_on_device) {
    if (fw_tensor_data(to) != fw_tensor_data(from))
      std::memcpy(fw_tensor_data(to), fw_tensor_data(from), bytes);
    return;
  }
  const fw_place target = copy->run->to_write(to);
  if (target.address != copy->tensor.address())
    copy->run->device_.copy(target, {copy->tensor.address(), true}, bytes, copy->run->stream_);
}

}  // namespace fusewright::core

fw_error* fw_program_run_on(const fw_program* program, const fw_device* device, fw_stream stream,
                            const fw_operand* inputs, size_t input_count, fw_operand* outputs,
                            size_t output_count) {
  using namespace fusewright;
  return detail::guarded([&] {
    core::DeviceRun run(*device, stream);
    run.run({inputs, input_count}, {outputs, output_count},
            [&](core::TensorList given, std::span<fw_tensor*> results) {
              program->compiled->run(given, results, nullptr, &run);
            });
  });
}
