// One run on a stream. The rest of the runtime sees only ordinary tensors: each that is on the
// device has a Remote, which copies it to the host if anything there asks for its elements.
#pragma once

#include <functional>

#include "runtime/device.hpp"
#include "runtime/input_pattern.hpp"

namespace fusewright::core {

class DeviceRun {
public:
  using Body = std::function<void(TensorList inputs, std::span<fw_tensor*> outputs)>;

  DeviceRun(const fw_device& device, fw_stream stream);
  DeviceRun(const DeviceRun&) = delete;
  DeviceRun& operator=(const DeviceRun&) = delete;
  ~DeviceRun();

  void run(std::span<const fw_operand> inputs, std::span<fw_operand> outputs, const Body& body);

  // Whether a segment of this backend can use tensors where they are.
  bool suits(const BackendInstance& backend) const;
  void run_segment(void* context, TensorList inputs, TensorList outputs);
  // Fails if the stream is being captured.
  void need_host(std::string_view why) const;

private:
  struct Copy;
  friend const void* address_of(fw_tensor* tensor);
  friend void copy_elements(fw_tensor* to, fw_tensor* from);

  static Copy* copy_of(const fw_tensor* tensor);
  Copy& attach(fw_tensor* tensor);
  Tensor stand_in(const fw_operand& operand, bool is_input, size_t position);
  fw_place to_read(fw_tensor* tensor) const;
  fw_place to_write(fw_tensor* tensor);
  DeviceTensor finished(fw_tensor* result);
  void throw_if_failed() const;

  const fw_device& device_;
  fw_stream stream_;
  bool is_capturing_;
  std::vector<std::weak_ptr<Copy>> copies_;
  size_t swept_size_ = 0;
  std::vector<const fw_tensor*> host_outputs_;
  std::vector<fw_place> places_;
  std::exception_ptr error_;  // Of a copy to the host, which cannot throw.
};

// These two make no copy on the host. The address is only for finding overlaps.
const void* address_of(fw_tensor* tensor);
void copy_elements(fw_tensor* to, fw_tensor* from);

}  // namespace fusewright::core
