/* What a plugin can register: passes, operators, backends and formats.
 *
 * A plugin exports `fw_plugin_entry` and nothing else. The host copies each definition with its
 * strings and defaults, and never unloads a library. Callbacks may run on several threads at once,
 * each with its own graph or context. */
#ifndef FUSEWRIGHT_C_PLUGIN_H
#define FUSEWRIGHT_C_PLUGIN_H

#include <fusewright/c/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct fw_registry fw_registry;

/* Call fw_registry_require(registry, FW_API_VERSION) first, and return any error. */
FW_API fw_error* fw_plugin_entry(fw_registry* registry);
FW_API fw_error* fw_registry_require(fw_registry* registry, uint32_t api_version);

/* A typed option. The default gives its name and kind. */
typedef struct fw_option {
  fw_attr default_value;
  const char* summary;
} fw_option;

/* ---- What a backend tells passes ---- */

typedef struct fw_target {
  size_t size;
  int64_t cores;
  int64_t vector_bytes;
  int64_t on_chip_bytes; /* A core's room for stitched values. */
  double bytes_per_second;
  double launch_seconds;
  bool atomics;      /* Many cores can add into one Accumulate. */
  bool grid_barrier; /* A kernel can wait for all of its cores, and go on. */
} fw_target;

/* What one kernel would cost. */
typedef struct fw_price {
  size_t size;
  double seconds; /* The launch included. */
  int64_t global_bytes;
  int64_t on_chip_bytes;
  bool accumulates; /* Several cores would contribute to one element of a reduction. */
  bool barrier;     /* It would wait for all cores in the middle. */
} fw_price;

/* ---- Passes ---- */

typedef struct fw_pass_context fw_pass_context;

typedef struct fw_pass_def {
  size_t size;
  const char* name;
  const char* summary;
  const fw_option* options;
  size_t option_count;
  /* Lists of names; each is null or ends with a null. */
  const char* const* aliases;
  const char* const* needs; /* These must run earlier. */
  const char* const* after; /* These must run earlier if they run at all. */
  const char* order_reason; /* Shown when a pipeline breaks either rule. */
  /* The driver verifies, times, dumps, notices changes and removes dead nodes. */
  fw_error* (*run)(void* self, fw_graph* graph, fw_pass_context* context);
  void* self;
} fw_pass_def;

FW_API fw_error* fw_registry_add_pass(fw_registry* registry, const fw_pass_def* pass);

/* Every declared option, with its default unless the pipeline set it. */
FW_API const fw_attrs* fw_pass_options(const fw_pass_context* context);
/* Pipeline-wide: `fast_math`, `deterministic`, and `directory`, the base of relative paths. */
FW_API const fw_attrs* fw_pass_settings(const fw_pass_context* context);
FW_API fw_error* fw_pass_target(fw_pass_context* context, fw_target* target);
/* Prices `nodes`, all of one graph and in any order, as the kernel that fw_graph_fuse would make
 * of them. FW_ERROR_DECLINED says why the backend cannot. Equal kernels are priced once. */
FW_API fw_error* fw_pass_price(fw_pass_context* context, fw_node* const* nodes, size_t count,
                               fw_price* price);
/* Records a change made or refused at `node`, which may be null, with the reason. */
FW_API void fw_pass_remark(fw_pass_context* context, const fw_node* node, bool applied,
                           const char* reason);

/* ---- Operators ---- */

typedef void (*fw_type_sink)(void* self, fw_type type);

/* Give either `recipe`, or both `infer` and `compute`. Third-party names are `vendor.Name`. */
typedef struct fw_operator_def {
  size_t size;
  const char* name;
  const char* summary;
  /* Adds nodes to `graph` and hands over the results. It may depend on the operands' types, but
   * not on what produces them. */
  fw_error* (*recipe)(void* self, fw_graph* graph, fw_value* const* operands, size_t count,
                      const fw_attrs* attrs, fw_value_sink result, void* result_self);
  fw_error* (*infer)(void* self, const fw_type* operands, size_t count, const fw_attrs* attrs,
                     fw_type_sink result, void* result_self);
  /* Fills `results`, which the host has allocated. */
  fw_error* (*compute)(void* self, fw_tensor* const* operands, size_t count, const fw_attrs* attrs,
                       fw_tensor* const* results, size_t result_count);
  void* self;
} fw_operator_def;

FW_API fw_error* fw_registry_add_operator(fw_registry* registry, const fw_operator_def* op);

/* ---- Backends ---- */

typedef struct fw_backend_def {
  size_t size;
  const char* name;
  const char* summary;
  const fw_option* options;
  size_t option_count;
  /* One backend serves all programs of a pipeline, and outlives them. `settings` are those of
   * fw_pass_settings, and `cache_directory`, which is empty when caching is off. */
  fw_error* (*create)(void* self, const fw_attrs* options, const fw_attrs* settings,
                      void** backend);
  void (*destroy)(void* backend);
  fw_error* (*target)(void* backend, fw_target* target);
  /* `kernel` is the body of a proposed Fused node. FW_ERROR_DECLINED says why it is impossible.
   * The answer may depend on which operands are Constants, but not on their values. */
  fw_error* (*price)(void* backend, fw_graph* kernel, fw_price* price);
  /* Each node of `plan` is a Fused node that `price` accepted, a Constant or a Reshape, which is a
   * view. The plan outlives the executable, which is immutable. */
  fw_error* (*compile)(void* backend, fw_graph* plan, void** executable);
  void (*free_executable)(void* executable);
  /* Optional. Facts about one Fused node of the plan, or with a null node about the whole:
   * `schedule`, `code`, `bytes`, `flops`, or the backend's own. For the whole, `kernels` gives the
   * launches of a run, where they are not one for each Fused node. */
  fw_error* (*report)(void* executable, const fw_node* kernel, fw_attrs* facts);
  /* A context owns the memory of a run, and has one caller at a time. */
  fw_error* (*new_context)(void* executable, void** context);
  void (*free_context)(void* context);
  /* Tensors are in host memory and follow the plan's inputs and outputs. An output overlaps
   * nothing, except that it may be the very input that it updates. `seconds` is null, or has room
   * for the time of each Fused node, in the plan's order. */
  fw_error* (*run)(void* context, fw_tensor* const* inputs, size_t input_count,
                   fw_tensor* const* outputs, size_t output_count, double* seconds);
  void* self;
} fw_backend_def;

FW_API fw_error* fw_registry_add_backend(fw_registry* registry, const fw_backend_def* backend);

/* ---- Formats ---- */

/* An input or output of a model, before its shapes are known. */
typedef struct fw_port {
  size_t size;
  const char* name;
  fw_dtype dtype;               /* 0 if unknown. */
  int64_t rank;                 /* -1 if unknown. */
  const int64_t* dims;          /* -1 for a free extent. */
  const char* const* dim_names; /* Null, or one for each extent; empty where it has none. */
  bool optional;                /* The model has a default value for it. */
} fw_port;

typedef void (*fw_port_sink)(void* self, bool is_output, const fw_port* port);

/* The inputs that a graph is being built for, by their position in the signature. */
typedef struct fw_request fw_request;

/* False for an optional input that was not given. */
FW_API bool fw_request_type(const fw_request* request, size_t input, fw_type* type);
/* For an input that decides a shape. The graph is then used only for this value. */
FW_API fw_error* fw_request_value(fw_request* request, size_t input, fw_tensor** value);

/* The files being written, which appear together or not at all. */
typedef struct fw_files fw_files;

/* The name, without a directory, that the user asked for. */
FW_API const char* fw_files_name(const fw_files* files);
/* Appends to the file of that name, or to one beside it. */
FW_API fw_error* fw_files_append(fw_files* files, const char* name, const void* data, size_t size);

/* Any of the three parts may be left null. */
typedef struct fw_format_def {
  size_t size;
  const char* name;
  const char* summary;
  const fw_option* options;
  size_t option_count;
  const char* const* model_extensions;  /* Such as ".onnx"; null, or ends with a null. */
  const char* const* tensor_extensions; /* Likewise. */
  /* Reading models. `open` gives the signature to `port`. `build` fills an empty graph, with an
   * input of the same name for each input given. */
  fw_error* (*open)(void* self, fw_host* host, const char* path, fw_port_sink port, void* port_self,
                    void** model);
  fw_error* (*build)(void* model, fw_request* request, fw_graph* graph);
  void (*close)(void* model);
  /* Writing models. The graph is the format's own copy, which it may edit. */
  fw_error* (*write)(void* self, fw_graph* graph, const fw_attrs* options, fw_files* files);
  /* Reading tensors. The result is owned by the caller. */
  fw_error* (*read_tensor)(void* self, const char* path, fw_tensor** tensor);
  void* self;
} fw_format_def;

FW_API fw_error* fw_registry_add_format(fw_registry* registry, const fw_format_def* format);

#ifdef __cplusplus
}
#endif
#endif
