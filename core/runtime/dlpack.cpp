// Tensors on a device, to and from DLPack 1. Its structures are a fixed ABI, so they are restated
// here.
#include "runtime/device.hpp"

struct DLManagedTensorVersioned {
  struct ElementType {
    uint8_t code;
    uint8_t bits;
    uint16_t lanes;
    bool operator==(const ElementType&) const = default;
  };
  static constexpr uint64_t kReadOnly = 1;

  uint32_t major;
  uint32_t minor;
  void* manager;
  void (*deleter)(DLManagedTensorVersioned* self);
  uint64_t flags;
  void* data;
  fw_device_id device;
  int32_t rank;
  ElementType dtype;
  int64_t* shape;
  int64_t* strides;  // In elements. Before version 1.2, null meant row-major.
  uint64_t byte_offset;
};
static_assert(sizeof(DLManagedTensorVersioned) == 80);

namespace fusewright::core {
namespace {

using Managed = DLManagedTensorVersioned;

Managed::ElementType dlpack_type(DType dtype) {
  enum : uint8_t { kInt = 0, kUnsigned = 1, kFloat = 2, kBFloat = 4, kComplex = 5, kBool = 6 };
  uint8_t code = is_unsigned(dtype) ? kUnsigned : kInt;
  if (is_float(dtype)) code = dtype == DType::BFloat16 ? kBFloat : kFloat;
  if (is_complex(dtype)) code = kComplex;
  if (dtype == DType::Bool) code = kBool;
  return {code, static_cast<uint8_t>(8 * bytes_of(dtype)), 1};
}

fw_dtype dtype_from_dlpack(Managed::ElementType given) {
  for (fw_dtype dtype = 1; fw_dtype_name(dtype) != nullptr; ++dtype) {
    if (dlpack_type(static_cast<DType>(dtype)) == given) return dtype;
  }
  fail("the element type is not supported (DLPack code ", int{given.code}, ", ", int{given.bits},
       " bits, ", given.lanes, " lanes)");
}

Ints row_major_strides(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

struct SharedByDlpack {
  DeviceTensor tensor;
  Ints strides;
  Managed managed{};
};

}  // namespace
}  // namespace fusewright::core

using namespace fusewright;

fw_error* fw_device_tensor_from_dlpack(const fw_device* device, DLManagedTensorVersioned* given,
                                       fw_device_tensor** tensor) {
  return detail::guarded([&] {
    if (given->major != 1) fail("the tensor is of DLPack ", given->major, ", not 1");
    core::check_same_device(given->device, device->id, "the tensor");
    const fw_type type{core::dtype_from_dlpack(given->dtype), static_cast<size_t>(given->rank),
                       given->shape};
    fw_device_tensor* made = nullptr;
    detail::check(fw_device_tensor_wrap(device, type,
                                        static_cast<char*>(given->data) + given->byte_offset,
                                        nullptr, nullptr, &made));
    DeviceTensor wrapped = DeviceTensor::adopt(made);
    const Ints dense = core::row_major_strides(made->type.shape);
    for (size_t axis = 0; given->strides != nullptr && axis < type.rank; ++axis) {
      if (made->type.elements() > 0 && type.dims[axis] > 1 && given->strides[axis] != dense[axis])
        fail("the tensor is not contiguous in row-major order");
    }
    made->is_read_only = (given->flags & DLManagedTensorVersioned::kReadOnly) != 0;
    if (given->deleter != nullptr) made->owner.reset(given, given->deleter);
    *tensor = wrapped.release();
  });
}

fw_error* fw_device_tensor_to_dlpack(fw_device_tensor* tensor, DLManagedTensorVersioned** shared) {
  return detail::guarded([&] {
    auto* own =
        new core::SharedByDlpack{DeviceTensor(tensor), core::row_major_strides(tensor->type.shape)};
    own->managed = {.major = 1,
                    .minor = 0,
                    .manager = own,
                    .deleter =
                        [](DLManagedTensorVersioned* self) {
                          delete static_cast<core::SharedByDlpack*>(self->manager);
                        },
                    .flags = tensor->is_read_only ? DLManagedTensorVersioned::kReadOnly : 0,
                    .data = tensor->address,
                    .device = tensor->device.id,
                    .rank = static_cast<int32_t>(tensor->type.shape.size()),
                    .dtype = core::dlpack_type(tensor->type.dtype),
                    .shape = tensor->type.shape.data(),
                    .strides = own->strides.data(),
                    .byte_offset = 0};
    *shared = &own->managed;
  });
}
