#include "device.hpp"

#include "pipeline.hpp"

namespace fusewright::python {
namespace {

constexpr int32_t kDlpackCpu = 1;
constexpr int32_t kDlpackCuda = 2;
constexpr int32_t kDlpackPinned = 3;
constexpr const char* kCapsuleName = "dltensor_versioned";

struct HeldDeviceTensor {
  Device device;
  DeviceTensor tensor;
  uintptr_t stream;  // On which its elements were last written.
};

// DLPack calls CUDA's default stream 1.
nb::object dlpack_stream(const Device& device, uintptr_t stream) {
  return device.id().type != kDlpackCuda ? nb::none() : nb::cast(std::max<uintptr_t>(stream, 1));
}

DeviceTensor share(const Device& device, nb::handle array, uintptr_t stream) {
  if (nb::hasattr(array, "is_neg") && array.attr("is_neg")().is(Py_True))
    fail("it is a negated view: call resolve_neg() on it");
  const nb::object capsule = array.attr("__dlpack__")("stream"_a = dlpack_stream(device, stream),
                                                      "max_version"_a = nb::make_tuple(1, 0));
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName) == 0)
    fail("it did not give a capsule of DLPack 1");
  DeviceTensor tensor = DeviceTensor::from_dlpack(
      device,
      static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName)));
  PyCapsule_SetName(capsule.ptr(), "used_dltensor_versioned");
  return tensor;
}

nb::object to_capsule(const HeldDeviceTensor& self, std::optional<int64_t> stream,
                      std::optional<std::pair<int, int>> max_version,
                      std::optional<std::pair<int, int>> wanted_device,
                      std::optional<bool> copies) {
  const fw_device_id id = self.device.id();
  if (!max_version || max_version->first < 1)
    throw nb::buffer_error("a DeviceTensor needs DLPack 1");
  if (copies.value_or(false) || (wanted_device && *wanted_device != std::pair(id.type, id.index)))
    throw nb::buffer_error("a DeviceTensor is only shared where it is; numpy() makes a copy");
  // -1 asks for no ordering.
  if (stream != -1)
    self.device.order(stream_at(self.stream), stream_at(stream.value_or(1) == 1 ? 0 : *stream));
  const auto destroy = [](PyObject* capsule) {
    const std::unique_ptr<Device> device(static_cast<Device*>(PyCapsule_GetContext(capsule)));
    if (PyCapsule_IsValid(capsule, kCapsuleName) == 0) return;
    // No one has taken it, so this does.
    void* managed = PyCapsule_GetPointer(capsule, kCapsuleName);
    DeviceTensor::from_dlpack(*device, static_cast<DLManagedTensorVersioned*>(managed));
  };
  nb::object capsule = checked(PyCapsule_New(self.tensor.to_dlpack(), kCapsuleName, destroy));
  PyCapsule_SetContext(capsule.ptr(), new Device(self.device));
  return capsule;
}

void upload(HeldDeviceTensor& self, nb::handle array) {
  if (nb::isinstance<HeldDeviceTensor>(array)) {
    const auto& other = nb::cast<const HeldDeviceTensor&>(array);
    self.device.order(stream_at(other.stream), stream_at(self.stream));
    return self.tensor.copy(other.tensor, stream_at(self.stream));
  }
  Arguments given(1, 0);
  given.set_input(0, array, "", self.tensor.type().dtype);
  const WithoutGil unlocked;
  self.tensor.upload(given.inputs[0], stream_at(self.stream));
}

nb::object download(const HeldDeviceTensor& self) {
  Tensor copy;
  {
    const WithoutGil unlocked;
    copy = self.tensor.download(stream_at(self.stream));
  }
  return to_numpy(std::move(copy), true);
}

HeldDeviceTensor from_array(const Device& device, nb::handle array, uintptr_t stream) {
  Arguments given(1, 0);
  given.set_input(0, array, "", std::nullopt);
  const WithoutGil unlocked;
  return {device, DeviceTensor(device, given.inputs[0], stream_at(stream)), stream};
}

std::pair<int, int> id_of(const Device& device) { return {device.id().type, device.id().index}; }

void bind_device_tensor(nb::module_& module) {
  using Self = const HeldDeviceTensor&;
  nb::class_<HeldDeviceTensor>(module, "DeviceTensor", "A dense tensor in the memory of a Device.")
      .def_prop_ro("shape", [](Self self) { return nb::tuple(nb::cast(self.tensor.type().shape)); })
      .def_prop_ro("dtype", [](Self self) { return name_of(self.tensor.type().dtype); })
      .def_prop_ro("device", [](Self self) { return self.device; })
      .def("data_ptr", [](Self self) { return std::bit_cast<uintptr_t>(self.tensor.address()); })
      .def("numpy", download, "A copy on the host. It waits for the work that makes the tensor.")
      .def("copy_from", upload, "array"_a,
           "Fill it from an array or a DeviceTensor of its type and shape.")
      .def("__dlpack__", to_capsule, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", [](Self self) { return id_of(self.device); })
      .def("__repr__", [](Self self) { return text("DeviceTensor(", self.tensor.type(), ')'); });
}

}  // namespace

DeviceArguments::DeviceArguments(const Device& device, uintptr_t stream, size_t input_count,
                                 size_t output_count)
    : inputs(input_count),
      outputs(output_count),
      device_(device),
      stream_(stream),
      on_host_(input_count, output_count),
      results_(output_count) {}

DeviceTensor DeviceArguments::on_device(nb::handle array, Role role) const {
  if (nb::isinstance<HeldDeviceTensor>(array)) {
    const auto& held = nb::cast<const HeldDeviceTensor&>(array);
    held.device.order(stream_at(held.stream), stream_at(stream_));
    return held.tensor;
  }
  if (!nb::hasattr(array, "__dlpack_device__")) return {};
  const auto type = nb::cast<int32_t>(nb::int_(array.attr("__dlpack_device__")()[0]));
  if (type == kDlpackCpu || type == kDlpackPinned) return {};
  try {
    return share(device_, array, stream_);
  } catch (const Error& error) {
    fail(role.kind, " '", role.name, "' cannot be shared: ", error.what());
  }
}

void DeviceArguments::set_input(size_t index, nb::handle array, std::string_view name,
                                std::optional<DType> expected) {
  inputs[index] = on_device(array, {"input", name});
  if (inputs[index].on_device) return;
  on_host_.set_input(index, array, name, expected);
  inputs[index] = on_host_.inputs[index];
}

void DeviceArguments::set_output(size_t index, nb::handle array, std::string_view name) {
  results_[index] = nb::borrow(array);
  outputs[index] = on_device(array, {"the buffer for output", name});
  if (nb::isinstance<HeldDeviceTensor>(array)) nb::cast<HeldDeviceTensor&>(array).stream = stream_;
  if (outputs[index].on_device) return;
  on_host_.set_output(index, array, name);
  outputs[index] = on_host_.outputs[index];
}

nb::object DeviceArguments::result(size_t index) {
  if (!results_[index].is_valid())
    results_[index] = nb::cast(HeldDeviceTensor{device_, outputs[index].on_device, stream_});
  return results_[index];
}

void bind_device(nb::module_& module) {
  nb::class_<Device> type(module, "Device",
                          "The device of a pipeline's backend. A stream is given by its handle.");
  bind_device_tensor(module);
  const auto stream = "stream"_a = 0;
  type.def(
          "__init__",
          [](Device* self, const HostedPipeline& pipeline) {
            new (self) Device(pipeline.pipeline);
          },
          "pipeline"_a)
      .def_prop_ro("dlpack_device", id_of)
      .def_prop_ro(
          "copied_bytes",
          [](const Device& self) {
            return std::pair(self.copied().to_device, self.copied().to_host);
          },
          "What its pipeline has copied to the device and to the host, weights apart.")
      .def("tensor", from_array, "array"_a, stream, "A copy of an array on the host.")
      .def(
          "empty",
          [](const Device& self, const Shape& shape, nb::handle dtype, uintptr_t on) {
            return HeldDeviceTensor{
                self, DeviceTensor(self, Type{to_dtype(dtype), shape}, stream_at(on)), on};
          },
          "shape"_a, "dtype"_a, stream)
      .def(
          "from_dlpack",
          [](const Device& self, nb::handle array, uintptr_t on) {
            return HeldDeviceTensor{self, share(self, array, on), on};
          },
          "array"_a, stream, "The same memory as another library's tensor on this device.")
      .def("_tensor_at",
           [](const Device& self, uintptr_t address, const Shape& shape, nb::handle dtype) {
             const Type wrapped{to_dtype(dtype), shape};
             return HeldDeviceTensor{
                 self, DeviceTensor::wrap(self, wrapped, std::bit_cast<void*>(address)), 0};
           })
      .def(
          "synchronize",
          [](const Device& self, uintptr_t on) {
            const WithoutGil unlocked;
            self.synchronise(stream_at(on));
          },
          stream, "Wait for the stream. It raises if a run there has met an index out of range.");
}

}  // namespace fusewright::python
