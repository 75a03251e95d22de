// What the runtime needs of tensors, beyond the public API.
#pragma once

#include <fusewright/types.hpp>

namespace fusewright::core {

// A new tensor for the caller of a run. Once they free it, its memory serves a later result, since
// fresh pages cost more than most kernels do.
Tensor new_result(fw_type type);
void drop_recycled_memory();

// Whether one reference is all that keeps its memory alive.
bool is_unshared(const fw_tensor* tensor);

// Gives a tensor that no one else holds another shape, and more memory if it needs that. Its
// elements are lost.
void resize_tensor(fw_tensor* tensor, std::span<const int64_t> shape);

}  // namespace fusewright::core
