// During a run on a stream, a tensor's elements may be on a device, until the host asks for them.
#pragma once

#include <fusewright/types.hpp>
#include <memory>

namespace fusewright::core {

class Remote {
public:
  virtual ~Remote() = default;
  // Where the host finds the elements, and may change them. `own` is the tensor's memory, if it has
  // any.
  virtual void* on_host(void* own) noexcept = 0;
};

// It is null for nearly every tensor. Views share it.
std::shared_ptr<Remote>& remote_of(const fw_tensor* tensor);

// A tensor with no memory of its own, which must be given a Remote.
Tensor new_tensor_without_memory(const Type& type);

}  // namespace fusewright::core
