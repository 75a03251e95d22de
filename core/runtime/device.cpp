#include "runtime/device.hpp"

#include "ir/limits.hpp"
#include "pipeline/pipeline.hpp"

namespace fusewright::core {

void check_same_device(fw_device_id given, fw_device_id wanted, std::string_view what) {
  if (given.type == wanted.type && given.index == wanted.index) return;
  fail(what, " is on device ", given.index, " of the DLPack type ", given.type, ", not on device ",
       wanted.index, " of the type ", wanted.type);
}

namespace {

void check_one_type(const fw_device_tensor* on_device, const fw_tensor* on_host) {
  const Type type = Type::from_c(fw_tensor_type(on_host));
  if (type != on_device->type)
    fail("cannot copy between ", on_device->type, " on the device and ", type, " on the host");
}

}  // namespace
}  // namespace fusewright::core

using namespace fusewright;

DeviceTensor fw_device::allocate(const Type& type, fw_stream stream) const {
  DeviceTensor tensor = DeviceTensor::adopt(new fw_device_tensor{*this, type});
  if (type.bytes() == 0) return tensor;
  if (is_capturing(stream)) fail("no tensor can be made while the stream is being captured");
  void*& address = tensor.handle()->address;
  backend->check(calls().allocate(state, type.bytes(), stream, &address));
  const auto release = [free = calls().free, own = state, stream](void* done) {
    free(own, done, stream);
  };
  tensor.handle()->owner.reset(address, release);
  return tensor;
}

void fw_device::copy(fw_place to, fw_place from, int64_t bytes, fw_stream stream) const {
  if (bytes == 0) return;
  if ((!to.is_on_device || !from.is_on_device) && is_capturing(stream))
    fail("a value cannot pass between the host and the device while the stream is being captured");
  backend->check(calls().copy(state, to, from, bytes, stream));
}

bool fw_device::is_capturing(fw_stream stream) const {
  bool answer = false;
  backend->check(calls().is_capturing(state, stream, &answer));
  return answer;
}

fw_error* fw_pipeline_device(const fw_pipeline* pipeline, fw_device** device) {
  return detail::guarded([&] {
    const core::Definition& definition = pipeline->backend->definition();
    if (definition.device.identify == nullptr)
      fail("the backend '", definition.name, "' offers no device memory");
    fw_device found{pipeline->backend, pipeline->backend->state(), {}};
    found.backend->check(found.calls().identify(found.state, &found.id));
    *device = new fw_device(std::move(found));
  });
}

void fw_device_free(fw_device* device) { delete device; }

fw_device_id fw_device_get_id(const fw_device* device) { return device->id; }

fw_error* fw_device_synchronise(const fw_device* device, fw_stream stream) {
  return detail::guarded([&] {
    if (device->is_capturing(stream))
      fail("a stream cannot be waited for while it is being captured");
    device->backend->check(device->calls().synchronise(device->state, stream));
  });
}

fw_error* fw_device_order(const fw_device* device, fw_stream earlier, fw_stream later) {
  return detail::guarded([&] {
    if (earlier != later)
      device->backend->check(device->calls().order(device->state, earlier, later));
  });
}

void fw_device_copied(const fw_device* device, uint64_t* to_device, uint64_t* to_host) {
  device->calls().copied(device->state, to_device, to_host);
}

fw_error* fw_device_tensor_new(const fw_device* device, fw_type type, fw_stream stream,
                               fw_device_tensor** tensor) {
  return detail::guarded([&] {
    core::check_type(type);
    *tensor = device->allocate(Type::from_c(type), stream).release();
  });
}

fw_error* fw_device_tensor_wrap(const fw_device* device, fw_type type, void* address,
                                void (*release)(void* owner), void* owner,
                                fw_device_tensor** tensor) {
  return detail::guarded([&] {
    // It makes the same checks, and reads nothing.
    fw_tensor* checked = nullptr;
    detail::check(fw_tensor_wrap(type, address, nullptr, nullptr, &checked));
    *tensor = new fw_device_tensor{*device, Tensor::adopt(checked).type(), address};
    if (release != nullptr) (*tensor)->owner.reset(owner, release);
  });
}

void fw_device_tensor_retain(fw_device_tensor* tensor) {
  if (tensor != nullptr) ++tensor->references;
}

void fw_device_tensor_release(fw_device_tensor* tensor) {
  if (tensor != nullptr && --tensor->references == 0) delete tensor;
}

fw_type fw_device_tensor_type(const fw_device_tensor* tensor) { return tensor->type.c(); }

void* fw_device_tensor_address(const fw_device_tensor* tensor) { return tensor->address; }

fw_error* fw_device_tensor_upload(fw_device_tensor* to, const fw_tensor* from, fw_stream stream) {
  return detail::guarded([&] {
    core::check_one_type(to, from);
    if (to->is_read_only) fail("the tensor on the device is read-only");
    to->device.copy({to->address, true}, {fw_tensor_data(from), false}, to->type.bytes(), stream);
  });
}

fw_error* fw_device_tensor_copy(fw_device_tensor* to, const fw_device_tensor* from,
                                fw_stream stream) {
  return detail::guarded([&] {
    core::check_same_device(from->device.id, to->device.id, "the source");
    if (from->type != to->type) fail("cannot copy ", from->type, " into ", to->type);
    if (to->is_read_only) fail("the tensor on the device is read-only");
    to->device.copy({to->address, true}, {from->address, true}, to->type.bytes(), stream);
  });
}

fw_error* fw_device_tensor_download(const fw_device_tensor* from, fw_tensor* to, fw_stream stream) {
  return detail::guarded([&] {
    core::check_one_type(from, to);
    if (from->type.bytes() == 0) return detail::check(fw_device_synchronise(&from->device, stream));
    from->device.copy({fw_tensor_data(to), false}, {from->address, true}, from->type.bytes(),
                      stream);
  });
}
