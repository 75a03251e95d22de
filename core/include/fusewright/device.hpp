// Tensors on a device in C++. c/device.h has the contracts.
//
//   const fusewright::Device device(pipeline);
//   fusewright::RunOperands results(2);
//   fusewright::run_on(session, device, stream, {tokens, cache}, results);
//   const fusewright::Tensor next = results[0].on_device.download(stream);
#pragma once

#include <fusewright/c/device.h>

#include <fusewright/backend.hpp>
#include <fusewright/session.hpp>

namespace fusewright {

struct CopiedBytes {
  uint64_t to_device = 0;
  uint64_t to_host = 0;
};

class Device : public detail::Shared<fw_device, fw_device_free> {
public:
  explicit Device(const Pipeline& pipeline) { create(fw_pipeline_device, pipeline.handle()); }

  fw_device_id id() const { return fw_device_get_id(handle()); }
  void synchronise(fw_stream stream = nullptr) const {
    detail::check(fw_device_synchronise(handle(), stream));
  }
  void order(fw_stream earlier, fw_stream later) const {
    detail::check(fw_device_order(handle(), earlier, later));
  }
  CopiedBytes copied() const {
    CopiedBytes bytes;
    fw_device_copied(handle(), &bytes.to_device, &bytes.to_host);
    return bytes;
  }
};

class DeviceTensor {
public:
  DeviceTensor() = default;
  DeviceTensor(const Device& device, const Type& type, fw_stream stream = nullptr) {
    detail::check(fw_device_tensor_new(device.handle(), type.c(), stream, &handle_));
  }
  // A copy of a host tensor.
  DeviceTensor(const Device& device, const Tensor& contents, fw_stream stream = nullptr)
      : DeviceTensor(device, contents.type(), stream) {
    upload(contents, stream);
  }
  explicit DeviceTensor(fw_device_tensor* borrowed) : handle_(borrowed) {
    fw_device_tensor_retain(handle_);
  }
  DeviceTensor(const DeviceTensor& other) : DeviceTensor(other.handle_) {}
  DeviceTensor(DeviceTensor&& other) noexcept : handle_(other.release()) {}
  DeviceTensor& operator=(DeviceTensor other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~DeviceTensor() { fw_device_tensor_release(handle_); }

  // The caller keeps the memory alive, unless `release` is given.
  static DeviceTensor wrap(const Device& device, const Type& type, void* address,
                           void (*release)(void*) = nullptr, void* owner = nullptr) {
    DeviceTensor tensor;
    detail::check(
        fw_device_tensor_wrap(device.handle(), type.c(), address, release, owner, &tensor.handle_));
    return tensor;
  }
  static DeviceTensor from_dlpack(const Device& device, DLManagedTensorVersioned* given) {
    DeviceTensor tensor;
    detail::check(fw_device_tensor_from_dlpack(device.handle(), given, &tensor.handle_));
    return tensor;
  }
  DLManagedTensorVersioned* to_dlpack() const {
    DLManagedTensorVersioned* shared = nullptr;
    detail::check(fw_device_tensor_to_dlpack(handle_, &shared));
    return shared;
  }

  explicit operator bool() const { return handle_ != nullptr; }
  Type type() const { return Type::from_c(fw_device_tensor_type(handle_)); }
  void* address() const { return fw_device_tensor_address(handle_); }
  void upload(const Tensor& from, fw_stream stream = nullptr) const {
    detail::check(fw_device_tensor_upload(handle_, from.handle(), stream));
  }
  void copy(const DeviceTensor& from, fw_stream stream = nullptr) const {
    detail::check(fw_device_tensor_copy(handle_, from.handle_, stream));
  }
  Tensor download(fw_stream stream = nullptr) const {
    Tensor copy(type());
    detail::check(fw_device_tensor_download(handle_, copy.handle(), stream));
    return copy;
  }

  fw_device_tensor* handle() const { return handle_; }
  // Hands this reference over to C.
  fw_device_tensor* release() { return std::exchange(handle_, nullptr); }
  // Takes over a reference that C gave as owned.
  static DeviceTensor adopt(fw_device_tensor* owned) {
    DeviceTensor tensor;
    tensor.handle_ = owned;
    return tensor;
  }

private:
  fw_device_tensor* handle_ = nullptr;
};

// An input or an output of a run on a stream.
struct RunOperand {
  RunOperand() = default;
  RunOperand(Tensor tensor) : on_host(std::move(tensor)) {}
  RunOperand(DeviceTensor tensor) : on_device(std::move(tensor)) {}

  Tensor on_host;
  DeviceTensor on_device;
};
using RunOperands = std::vector<RunOperand>;

namespace detail {

static_assert(sizeof(RunOperand) == sizeof(fw_operand) && std::is_standard_layout_v<RunOperand>);
inline fw_operand* c_operands(const RunOperands& operands) {
  return reinterpret_cast<fw_operand*>(const_cast<RunOperand*>(operands.data()));
}

}  // namespace detail

// `outputs` has an entry for each output. An empty one gets a new tensor on the device.
inline void run_on(const Session& session, const Device& device, fw_stream stream,
                   const RunOperands& inputs, RunOperands& outputs) {
  detail::check(fw_session_run_on(session.handle(), device.handle(), stream,
                                  detail::c_operands(inputs), inputs.size(),
                                  detail::c_operands(outputs), outputs.size(), nullptr, nullptr));
}

inline void run_on(const Program& program, const Device& device, fw_stream stream,
                   const RunOperands& inputs, RunOperands& outputs) {
  detail::check(fw_program_run_on(program.handle(), device.handle(), stream,
                                  detail::c_operands(inputs), inputs.size(),
                                  detail::c_operands(outputs), outputs.size()));
}

// A backend that offers memory. fw_device_def has the contracts.
class DeviceBackend : public Backend {
public:
  virtual fw_device_id identify() const = 0;
  virtual void* allocate(size_t bytes, fw_stream stream) = 0;
  virtual void free(void* address, fw_stream stream) noexcept = 0;
  virtual void copy(fw_place to, fw_place from, size_t bytes, fw_stream stream) = 0;
  virtual void synchronise(fw_stream stream) = 0;
  virtual void order(fw_stream earlier, fw_stream later) = 0;
  virtual bool is_capturing(fw_stream stream) const = 0;
  virtual CopiedBytes copied() const noexcept = 0;
};

// All the contexts of such a backend are of this class.
class DeviceContext : public RunContext {
public:
  virtual void run_on(std::span<const fw_place> inputs, std::span<const fw_place> outputs,
                      fw_stream stream) = 0;
};

// After add_backend, with the same class and name.
template <std::derived_from<DeviceBackend> Implementation>
void add_device(const Registry& registry, const std::string& name) {
  using detail::guarded;
  static constexpr auto self = [](void* backend) -> DeviceBackend& {
    return *static_cast<Implementation*>(static_cast<Backend*>(backend));
  };
  fw_device_def def{};
  def.size = sizeof def;
  def.name = name.c_str();
  def.identify = [](void* backend, fw_device_id* id) {
    return guarded([&] { *id = self(backend).identify(); });
  };
  def.allocate = [](void* backend, size_t bytes, fw_stream stream, void** address) {
    return guarded([&] { *address = self(backend).allocate(bytes, stream); });
  };
  def.free = [](void* backend, void* address, fw_stream stream) {
    self(backend).free(address, stream);
  };
  def.copy = [](void* backend, fw_place to, fw_place from, size_t bytes, fw_stream stream) {
    return guarded([&] { self(backend).copy(to, from, bytes, stream); });
  };
  def.synchronise = [](void* backend, fw_stream stream) {
    return guarded([&] { self(backend).synchronise(stream); });
  };
  def.order = [](void* backend, fw_stream earlier, fw_stream later) {
    return guarded([&] { self(backend).order(earlier, later); });
  };
  def.is_capturing = [](void* backend, fw_stream stream, bool* answer) {
    return guarded([&] { *answer = self(backend).is_capturing(stream); });
  };
  def.run = [](void* context, const fw_place* inputs, size_t input_count, const fw_place* outputs,
               size_t output_count, fw_stream stream) {
    return guarded([&] {
      static_cast<DeviceContext*>(static_cast<RunContext*>(context))
          ->run_on({inputs, input_count}, {outputs, output_count}, stream);
    });
  };
  def.copied = [](void* backend, uint64_t* to_device, uint64_t* to_host) {
    const CopiedBytes bytes = self(backend).copied();
    *to_device = bytes.to_device;
    *to_host = bytes.to_host;
  };
  detail::check(fw_registry_add_device(registry.handle(), &def));
}

}  // namespace fusewright
