/* Errors, element types, tensors and attribute dictionaries.
 *
 * Conventions of the whole C API:
 * - A function that can fail returns an fw_error, which is null on success and otherwise the
 *   caller's to free. Results come back through the last parameters.
 * - A `const char*` is UTF-8 and ends with a zero byte. Returned pointers are borrowed from the
 *   handle they came from, unless the comment says "owned".
 * - A struct whose first field is `size` only ever grows. Set it to sizeof the struct and zero the
 *   fields you do not use.
 * - Enumerations gain values in later releases and never change the existing ones. */
#ifndef FUSEWRIGHT_C_TYPES_H
#define FUSEWRIGHT_C_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FW_API __attribute__((visibility("default")))

/* Rises with each release that adds to the API. A host loads plugins built for its own or lower. */
#define FW_API_VERSION 1

#ifdef __cplusplus
extern "C" {
#endif

/* The release, such as "0.1.0". */
FW_API const char* fw_version(void);

/* ---- Errors ---- */

typedef struct fw_error fw_error;
typedef int32_t fw_error_kind;
enum {
  FW_ERROR_INPUT = 1,    /* A model, pipeline, tensor or plugin is wrong. */
  FW_ERROR_DECLINED = 2, /* The request is valid, but this recipe or backend does not take it. */
  FW_ERROR_INTERNAL = 3  /* A bug in the host or in a plugin. */
};

FW_API fw_error* fw_error_new(fw_error_kind kind, const char* message);
FW_API fw_error_kind fw_error_get_kind(const fw_error* error);
FW_API const char* fw_error_message(const fw_error* error);
FW_API void fw_error_free(fw_error* error);

/* ---- Types ---- */

typedef int32_t fw_dtype;
enum {
  FW_BOOL = 1,
  FW_INT8 = 2,
  FW_INT16 = 3,
  FW_INT32 = 4,
  FW_INT64 = 5,
  FW_UINT8 = 6,
  FW_UINT16 = 7,
  FW_UINT32 = 8,
  FW_UINT64 = 9,
  FW_FLOAT16 = 10,
  FW_BFLOAT16 = 11,
  FW_FLOAT32 = 12,
  FW_FLOAT64 = 13,
  FW_COMPLEX64 = 14,
  FW_COMPLEX128 = 15
};

/* "float32" and so on; null for an unknown value. */
FW_API const char* fw_dtype_name(fw_dtype dtype);
/* 0 for an unknown name. */
FW_API fw_dtype fw_dtype_from_name(const char* name);
FW_API size_t fw_dtype_bytes(fw_dtype dtype);

/* A static shape with its element type. */
typedef struct fw_type {
  fw_dtype dtype;
  size_t rank;
  const int64_t* dims;
} fw_type;

/* ---- Tensors: dense, row-major and reference-counted. A bool is one byte, 0 or 1. ---- */

typedef struct fw_tensor fw_tensor;

/* Owned. Uninitialised, and aligned to 64 bytes. */
FW_API fw_error* fw_tensor_new(fw_type type, fw_tensor** tensor);
/* Owned. Uses the caller's memory, aligned to its element; `release` may be null. */
FW_API fw_error* fw_tensor_wrap(fw_type type, void* data, void (*release)(void* owner), void* owner,
                                fw_tensor** tensor);
/* Owned. Maps part of a regular file, read-only; copies it if `offset` is misaligned. */
FW_API fw_error* fw_tensor_map(fw_type type, const char* path, uint64_t offset, fw_tensor** tensor);
/* Owned. The same bytes and identity under another type of the same size. */
FW_API fw_error* fw_tensor_view(fw_tensor* source, fw_type type, fw_tensor** tensor);
FW_API void fw_tensor_retain(fw_tensor* tensor);
FW_API void fw_tensor_release(fw_tensor* tensor);

FW_API fw_type fw_tensor_type(const fw_tensor* tensor);
FW_API void* fw_tensor_data(const fw_tensor* tensor);
/* Identifies the storage, and is never reused in this process: a key for packed weights. */
FW_API uint64_t fw_tensor_id(const fw_tensor* tensor);
/* Lets the pages of a mapped tensor leave memory. They return when next read. */
FW_API void fw_tensor_evict(const fw_tensor* tensor);
/* One element by flat index, converted as Cast converts. Complex types use the real part. */
FW_API double fw_tensor_get_float(const fw_tensor* tensor, int64_t index);
FW_API int64_t fw_tensor_get_int(const fw_tensor* tensor, int64_t index);
FW_API void fw_tensor_set_float(fw_tensor* tensor, int64_t index, double value);
FW_API void fw_tensor_set_int(fw_tensor* tensor, int64_t index, int64_t value);

/* ---- Dictionaries, sorted by name: attributes, labels, options and reports ---- */

typedef struct fw_attrs fw_attrs;
typedef int32_t fw_attr_kind;
enum {                      /* `data` points to: */
       FW_ATTR_BOOL = 1,    /* one bool */
       FW_ATTR_INT = 2,     /* one int64_t */
       FW_ATTR_FLOAT = 3,   /* one double */
       FW_ATTR_STRING = 4,  /* the characters */
       FW_ATTR_INTS = 5,    /* `count` int64_t */
       FW_ATTR_FLOATS = 6,  /* `count` doubles */
       FW_ATTR_STRINGS = 7, /* `count` const char* */
       FW_ATTR_TENSOR = 8   /* an fw_tensor */
};

typedef struct fw_attr {
  const char* name;
  fw_attr_kind kind;
  size_t count;
  const void* data;
} fw_attr;

/* Owned. A copy of `source`, or empty if that is null. */
FW_API fw_attrs* fw_attrs_new(const fw_attrs* source);
FW_API void fw_attrs_free(fw_attrs* attrs);
/* Copies the entry in, replacing any of that name. */
FW_API void fw_attrs_set(fw_attrs* attrs, fw_attr attr);
FW_API void fw_attrs_erase(fw_attrs* attrs, const char* name);
FW_API size_t fw_attrs_count(const fw_attrs* attrs);
/* An entry stays valid until the dictionary changes. */
FW_API fw_attr fw_attrs_at(const fw_attrs* attrs, size_t index);
/* The kind is 0 if there is no such entry. */
FW_API fw_attr fw_attrs_find(const fw_attrs* attrs, const char* name);
/* Floats and tensors compare by their bits; tensors over 4 KiB by identity. */
FW_API bool fw_attrs_equal(const fw_attrs* a, const fw_attrs* b);
/* Agrees with fw_attrs_equal. */
FW_API uint64_t fw_attrs_hash(const fw_attrs* attrs);

/* Receives text, possibly in several pieces, which need not end with a zero byte. */
typedef void (*fw_text_sink)(void* self, const char* text, size_t length);

#ifdef __cplusplus
}
#endif
#endif
