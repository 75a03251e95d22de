/* Tensors in a device's memory, and runs on the caller's stream. docs/device-tensors.md explains.
 *
 * Every function here may be called from several threads at once. The calls of the other headers
 * know nothing of this: they take host tensors, and return when their results are finished. */
#ifndef FUSEWRIGHT_C_DEVICE_H
#define FUSEWRIGHT_C_DEVICE_H

#include <fusewright/c/session.h>

#ifdef __cplusplus
extern "C" {
#endif

/* DLPack's numbers: the type 2 is CUDA, and 12 a device that only its backend knows. */
typedef struct fw_device_id {
  int32_t type;
  int32_t index;
} fw_device_id;

/* A queue of work, as the device's own interface knows it: for CUDA, a CUstream or cudaStream_t.
 * Null is the default one. It must outlive the tensors that are made on it. */
typedef void* fw_stream;

/* ---- Devices ---- */

typedef struct fw_device fw_device;

/* Owned. The device of the pipeline's backend. It fails, with the reason, if that backend offers no
 * memory of its own, or has no device to use. */
FW_API fw_error* fw_pipeline_device(const fw_pipeline* pipeline, fw_device** device);
FW_API void fw_device_free(fw_device* device);
FW_API fw_device_id fw_device_get_id(const fw_device* device);
/* Waits for the stream. It fails if a run on it has met an index that is out of range. */
FW_API fw_error* fw_device_synchronise(const fw_device* device, fw_stream stream);
/* What is enqueued on `later` from now on waits for all that `earlier` holds. The host does not. */
FW_API fw_error* fw_device_order(const fw_device* device, fw_stream earlier, fw_stream later);
/* The bytes of tensors that this pipeline has copied so far, weights apart. */
FW_API void fw_device_copied(const fw_device* device, uint64_t* to_device, uint64_t* to_host);

/* ---- Tensors on a device: dense, row-major and reference-counted ---- */

typedef struct fw_device_tensor fw_device_tensor;
struct DLManagedTensorVersioned;

/* Owned. Uninitialised. It is allocated and freed in the order of `stream`, so work on another
 * stream must be ordered after that one, and be done before the last reference goes. */
FW_API fw_error* fw_device_tensor_new(const fw_device* device, fw_type type, fw_stream stream,
                                      fw_device_tensor** tensor);
/* Owned. Uses the caller's memory, aligned to its element; `release` may be null. */
FW_API fw_error* fw_device_tensor_wrap(const fw_device* device, fw_type type, void* address,
                                       void (*release)(void* owner), void* owner,
                                       fw_device_tensor** tensor);
/* Owned. Takes over a tensor of DLPack 1 that is on this device, unless it fails. No copy is made.
 */
FW_API fw_error* fw_device_tensor_from_dlpack(const fw_device* device,
                                              struct DLManagedTensorVersioned* given,
                                              fw_device_tensor** tensor);
/* The same memory, until the receiver calls its deleter. */
FW_API fw_error* fw_device_tensor_to_dlpack(fw_device_tensor* tensor,
                                            struct DLManagedTensorVersioned** shared);
FW_API void fw_device_tensor_retain(fw_device_tensor* tensor);
FW_API void fw_device_tensor_release(fw_device_tensor* tensor);
FW_API fw_type fw_device_tensor_type(const fw_device_tensor* tensor);
FW_API void* fw_device_tensor_address(const fw_device_tensor* tensor);
/* Both tensors have one type. The host's may change as soon as this returns. */
FW_API fw_error* fw_device_tensor_upload(fw_device_tensor* to, const fw_tensor* from,
                                         fw_stream stream);
/* Likewise. It waits for the stream, as fw_device_synchronise does. */
FW_API fw_error* fw_device_tensor_download(const fw_device_tensor* from, fw_tensor* to,
                                           fw_stream stream);
/* Between two tensors of one type on one device, which do not overlap. */
FW_API fw_error* fw_device_tensor_copy(fw_device_tensor* to, const fw_device_tensor* from,
                                       fw_stream stream);

/* ---- Runs ---- */

/* At most one of the two is not null. */
typedef struct fw_operand {
  fw_tensor* on_host;
  fw_device_tensor* on_device;
} fw_operand;

/* Like fw_session_run, but it may return while the stream still works. An empty output receives a
 * new, owned tensor on the device. Host tensors have been read or written when it returns. Those on
 * the device must live until the stream has done its work, or be freed in its order.
 *
 * `device` is that of the session's pipeline, unless that has none. Whatever needs a value on the
 * host gets a copy, and so waits for the stream. While the stream is being captured into a graph,
 * all operands must be given and on the device, and a model that needs the host is refused.
 * `cancelled` may be null, and is as for fw_session_run_until. */
FW_API fw_error* fw_session_run_on(fw_session* session, const fw_device* device, fw_stream stream,
                                   const fw_operand* inputs, size_t input_count,
                                   fw_operand* outputs, size_t output_count,
                                   bool (*cancelled)(void* self), void* self);
FW_API fw_error* fw_program_run_on(const fw_program* program, const fw_device* device,
                                   fw_stream stream, const fw_operand* inputs, size_t input_count,
                                   fw_operand* outputs, size_t output_count);

/* ---- Backends that offer memory ---- */

typedef struct fw_place {
  void* address;
  bool is_on_device;
} fw_place;

/* Every callback is needed. `backend` and `context` are those of its fw_backend_def. Memory of the
 * host that a callback is given has been read or written when that returns. */
typedef struct fw_device_def {
  size_t size;
  const char* name; /* Of a backend that this plugin has already added. */
  /* Fails, with the reason, if there is no device to use. */
  fw_error* (*identify)(void* backend, fw_device_id* id);
  /* Both take effect in the order of the stream. `bytes` is not 0. */
  fw_error* (*allocate)(void* backend, size_t bytes, fw_stream stream, void** address);
  void (*free)(void* backend, void* address, fw_stream stream);
  /* At least one side is on the device. A copy to the host reports as `synchronise` does. */
  fw_error* (*copy)(void* backend, fw_place to, fw_place from, size_t bytes, fw_stream stream);
  fw_error* (*synchronise)(void* backend, fw_stream stream);
  fw_error* (*order)(void* backend, fw_stream earlier, fw_stream later);
  /* Whether work on the stream is now recorded, to run later. */
  fw_error* (*is_capturing)(void* backend, fw_stream stream, bool* answer);
  /* In place of `run`, after `bind_symbols`. The places are aligned to their elements. */
  fw_error* (*run)(void* context, const fw_place* inputs, size_t input_count,
                   const fw_place* outputs, size_t output_count, fw_stream stream);
  void (*copied)(void* backend, uint64_t* to_device, uint64_t* to_host);
} fw_device_def;

FW_API fw_error* fw_registry_add_device(fw_registry* registry, const fw_device_def* device);

#ifdef __cplusplus
}
#endif
#endif
