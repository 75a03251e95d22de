// Tensors on a device, and the operands of a run on a stream.
#pragma once

#include <bit>
#include <fusewright/device.hpp>

#include "arrays.hpp"

namespace fusewright::python {

// Python holds a stream as a number.
inline fw_stream stream_at(uintptr_t number) { return std::bit_cast<fw_stream>(number); }

class DeviceArguments {
public:
  DeviceArguments(const Device& device, uintptr_t stream, size_t input_count, size_t output_count);

  // Each takes a DeviceTensor, anything that DLPack shares on the device, or what Arguments takes.
  void set_input(size_t index, nb::handle array, std::string_view name,
                 std::optional<DType> expected);
  void set_output(size_t index, nb::handle array, std::string_view name);
  // After the run: the caller's own object, or a new DeviceTensor.
  nb::object result(size_t index);

  RunOperands inputs;
  RunOperands outputs;

private:
  // Null for an array on the host.
  DeviceTensor on_device(nb::handle array, Role role) const;

  const Device& device_;
  uintptr_t stream_;
  Arguments on_host_;
  std::vector<nb::object> results_;
};

void bind_device(nb::module_& module);

}  // namespace fusewright::python
