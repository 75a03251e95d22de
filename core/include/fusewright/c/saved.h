/* Saved programs, and the cache of them. docs/deploying.md explains.
 *
 * fw_model_open opens a saved file like any model, and a session runs it. Such a file is code, to
 * be trusted like a library. */
#ifndef FUSEWRIGHT_C_SAVED_H
#define FUSEWRIGHT_C_SAVED_H

#include <fusewright/c/session.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Saving a model ---- */

typedef struct fw_save_options {
  size_t size;
  /* Null, or ends with a null. Each is KEY=VALUE as for fw_pipeline_set, such as
   * "backend.isa=avx2", and gives the file one more set of programs. A session uses the first set
   * that its computer can run. With none, there is one for the pipeline as it is. */
  const char* const* variants;
  /* Requests that the file must serve, one after another. Each has a tensor for each input port, or
   * a null for one that is left out. Few models need any. */
  fw_tensor* const* examples;
  size_t example_tensor_count;
} fw_save_options;

/* Compiles every program that the session's model needs within its pipeline's `extents`, and writes
 * them with their weights, whole or not at all. `options` and `programs`, their count, may be null.
 */
FW_API fw_error* fw_session_save(const fw_session* session, const char* path,
                                 const fw_save_options* options, size_t* programs);
/* Such a model has no graph, so only a session's runs can use it. */
FW_API bool fw_model_is_saved(const fw_model* model);
/* How many of fw_session_compilations were read from the cache, rather than compiled anew. */
FW_API size_t fw_session_cache_hits(const fw_session* session);

/* ---- Letting the cache serve programs that a plugin had a part in ---- */

/* Promises that what this library's definitions do follows from their options and from what they
 * are given, and that a format reads nothing but its file and what fw_tensor_map gives it in
 * `open`. `file_options` name options that hold paths, whose contents matter too. While one of
 * `bypass_options` is not at its default, the cache is not used. Each list is null or ends with a
 * null. It has no effect in fw_host_add_plugin, where no file tells one build from another. */
FW_API fw_error* fw_registry_declare_cacheable(fw_registry* registry,
                                               const char* const* file_options,
                                               const char* const* bypass_options);

/* ---- Saving a backend's executables ----
 * An executable is a list of items, which are read back in the order that they were written. */

typedef struct fw_writer fw_writer;
typedef struct fw_reader fw_reader;

FW_API fw_error* fw_write_int(fw_writer* writer, int64_t number);
FW_API fw_error* fw_write_extent(fw_writer* writer, fw_extent extent);
FW_API fw_error* fw_write_bytes(fw_writer* writer, const void* data, size_t size);
/* For weights, which must never change. Equal ones are stored once. */
FW_API fw_error* fw_write_tensor(fw_writer* writer, fw_tensor* tensor);

/* Fails unless the number is from `least` to `most`. */
FW_API fw_error* fw_read_int(fw_reader* reader, int64_t least, int64_t most, int64_t* number);
/* It is valid as long as the executable, and is only to be evaluated. */
FW_API fw_error* fw_read_extent(fw_reader* reader, fw_extent* extent);
/* Borrowed from the reader. */
FW_API fw_error* fw_read_bytes(fw_reader* reader, const void** data, size_t* size);
/* Owned, read-only and aligned to 64 bytes. Equal ones have the same fw_tensor_id. */
FW_API fw_error* fw_read_tensor(fw_reader* reader, fw_tensor** tensor);

typedef struct fw_backend_saving_def {
  size_t size;
  const char* name; /* Of a backend that this plugin has already added. */
  /* Later releases will be given what it writes, so it should start with a version. */
  fw_error* (*save)(void* backend, void* executable, fw_writer* writer);
  /* The executable has no plan, so `report` is asked only about the whole, and `run` for no times.
   * FW_ERROR_DECLINED says why this computer cannot run it. */
  fw_error* (*load)(void* backend, fw_reader* reader, void** executable);
  /* For the cache's key: whatever compiled code depends on besides the options and the plugin's own
   * file, such as the processor. */
  fw_error* (*identity)(void* backend, fw_text_sink sink, void* self);
} fw_backend_saving_def;

FW_API fw_error* fw_registry_add_backend_saving(fw_registry* registry,
                                                const fw_backend_saving_def* saving);

#ifdef __cplusplus
}
#endif
#endif
