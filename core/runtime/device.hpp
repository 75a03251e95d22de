// A backend's device, and the tensors on it.
#pragma once

#include <atomic>
#include <fusewright/device.hpp>

#include "pipeline/backend.hpp"

struct fw_device {
  const fw_device_def& calls() const { return backend->definition().device; }
  fusewright::DeviceTensor allocate(const fusewright::Type& type, fw_stream stream) const;
  void copy(fw_place to, fw_place from, int64_t bytes, fw_stream stream) const;
  bool is_capturing(fw_stream stream) const;

  std::shared_ptr<fusewright::core::BackendInstance> backend;
  void* state;
  fw_device_id id;
};

struct fw_device_tensor {
  fw_device device;
  fusewright::Type type;
  void* address = nullptr;
  std::shared_ptr<void> owner{};
  bool is_read_only = false;
  std::atomic<int64_t> references = 1;
};

namespace fusewright::core {

// Fails unless they are one device. `what` is on the first.
void check_same_device(fw_device_id given, fw_device_id wanted, std::string_view what);

}  // namespace fusewright::core
