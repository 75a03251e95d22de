/* Embedding the compiler: find plugins, open a model, load a pipeline, compile and run.
 *
 * Each object keeps alive what it needs of the others, so they may be freed in any order. Every
 * function may be called from several threads at once, except the two that edit a pipeline. */
#ifndef FUSEWRIGHT_C_SESSION_H
#define FUSEWRIGHT_C_SESSION_H

#include <fusewright/c/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Hosts: where passes, operators, backends and formats are found by name ---- */

/* Owned. It looks in the folder `fusewright` beside this library, and in the folders of
 * FUSEWRIGHT_PLUGIN_PATH. A library is loaded when one of its names is first needed. */
FW_API fw_error* fw_host_new(fw_host** host);
FW_API void fw_host_free(fw_host* host);
/* Adds a folder of plugins, or one library. */
FW_API fw_error* fw_host_add_path(fw_host* host, const char* path);
/* Registers what the program itself defines. Its names win over those of libraries. `name` stands
 * for it in messages. */
FW_API fw_error* fw_host_add_plugin(fw_host* host, const char* name,
                                    fw_error* (*entry)(void* self, fw_registry* registry),
                                    void* self);

/* Something that a plugin registered. */
typedef struct fw_entry {
  size_t size;
  const char* kind; /* "pass", "operator", "backend" or "format". */
  const char* name;
  const char* summary;
  const char* library;
  const fw_option* options;
  size_t option_count;
  /* Lists of strings: `aliases`, `needs`, `after`, `model_extensions`, `tensor_extensions`. */
  const fw_attrs* details;
} fw_entry;

/* Visits the entries of the library at that path; or, with a null path, of all that the host
 * knows. Libraries that cannot be loaded are reported together, after the others were visited. */
FW_API fw_error* fw_host_entries(fw_host* host, const char* library,
                                 void (*sink)(void* self, const fw_entry* entry), void* self);
/* Owned. Uses the format that claims the file's extension. */
FW_API fw_error* fw_host_read_tensor(fw_host* host, const char* path, fw_tensor** tensor);

/* ---- Models: a signature, and a graph for each choice of input shapes ---- */

typedef struct fw_model fw_model;

/* Owned. With a null `format`, the file's extension picks one. */
FW_API fw_error* fw_model_open(fw_host* host, const char* path, const char* format,
                               fw_model** model);
/* Owned. A model of fixed shapes, made from a copy of the graph. */
FW_API fw_error* fw_model_from_graph(const fw_graph* graph, fw_model** model);
FW_API void fw_model_free(fw_model* model);
FW_API void fw_model_ports(const fw_model* model, fw_port_sink sink, void* self);
/* Owned. Both lists follow the input ports. A dtype of 0 leaves an optional input out. `values`,
 * or any entry of it, may be null, unless that input decides a shape. The graph's inputs have the
 * names of their ports. */
FW_API fw_error* fw_model_build(const fw_model* model, const fw_type* types,
                                fw_tensor* const* values, size_t count, fw_graph** graph);

/* ---- Pipelines: passes in order, and a backend. docs/pipelines.md defines the file. ---- */

typedef struct fw_pipeline fw_pipeline;

/* Owned. `source` is a path if it has a slash or an extension, else an installed pipeline. */
FW_API fw_error* fw_pipeline_load(fw_host* host, const char* source, fw_pipeline** pipeline);
/* Owned. `origin` names the text in messages, and relative paths start from its folder. */
FW_API fw_error* fw_pipeline_parse(fw_host* host, const char* text, size_t length,
                                   const char* origin, fw_pipeline** pipeline);
FW_API void fw_pipeline_free(fw_pipeline* pipeline);
/* `key` is PASS.OPTION, FORMAT.OPTION, backend.OPTION or fallback.OPTION; or `fast_math`,
 * `deterministic`, `cache_directory` or `threads`. `value` is written as in the file. Programs
 * and sessions that already exist are not affected. */
FW_API fw_error* fw_pipeline_set(fw_pipeline* pipeline, const char* key, const char* value);
FW_API fw_error* fw_pipeline_disable(fw_pipeline* pipeline, const char* pass);
/* The pipeline as a file that stands alone, with one line for each top-level key. */
FW_API fw_error* fw_pipeline_print(const fw_pipeline* pipeline, fw_text_sink sink, void* self);

/* Watches a compilation. Any callback may be null, none may edit the graph, and an error stops
 * the compilation. The host's own last step appears as a pass named `legalize`. */
typedef struct fw_observer {
  size_t size;
  fw_error* (*before_pass)(void* self, const char* pass, fw_graph* graph);
  fw_error* (*after_pass)(void* self, const char* pass, fw_graph* graph, bool changed,
                          double seconds);
  /* `node` may be null, and is valid during the call only. */
  fw_error* (*remark)(void* self, const char* pass, const fw_node* node, bool applied,
                      const char* reason);
  void* self;
} fw_observer;

/* Runs the passes on the graph, in place. `observer` may be null. */
FW_API fw_error* fw_pipeline_run(const fw_pipeline* pipeline, fw_graph* graph,
                                 const fw_observer* observer);
/* Writes the graph in the format that claims the extension, whole or not at all. */
FW_API fw_error* fw_pipeline_write(const fw_pipeline* pipeline, const fw_graph* graph,
                                   const char* path);

/* ---- Programs: a graph compiled for its shapes ---- */

typedef struct fw_program fw_program;

/* Owned. Runs the passes on a copy of the graph, makes the result legal for the backend, and
 * compiles it. `observer` may be null. */
FW_API fw_error* fw_program_new(const fw_pipeline* pipeline, const fw_graph* graph,
                                const fw_observer* observer, fw_program** program);
FW_API void fw_program_free(fw_program* program);
/* What runs, for reading only: Constants, Reshapes, and one Fused node for each kernel. It has the
 * inputs and outputs of the graph. */
FW_API fw_graph* fw_program_plan(const fw_program* program);
/* Adds the backend's facts about one Fused node of the plan, with `backend`, its name; or, with a
 * null node, about the whole, with `kernels`, the launches of a run. */
FW_API fw_error* fw_program_report(const fw_program* program, const fw_node* kernel,
                                   fw_attrs* facts);
/* A null entry of `outputs` receives a new, owned tensor. Any other overlaps nothing, except that
 * it may be the very input that it updates. `seconds` is null, or has room for the time of each
 * Fused node, in the plan's order. Given all its outputs, a run allocates nothing, except the
 * first of each concurrent caller. */
FW_API fw_error* fw_program_run(const fw_program* program, fw_tensor* const* inputs,
                                size_t input_count, fw_tensor** outputs, size_t output_count,
                                double* seconds);

/* ---- Sessions: a model that compiles itself for the inputs it meets ---- */

typedef struct fw_session fw_session;

/* Owned. Keeps the `capacity` most recently used programs; 0 means the default, 32. */
FW_API fw_error* fw_session_new(const fw_pipeline* pipeline, const fw_model* model, size_t capacity,
                                fw_session** session);
FW_API void fw_session_free(fw_session* session);
/* Owned. The program for these inputs, which follow the ports; a null leaves an optional one out.
 * It serves all inputs of the same types, and the same values where those decide a shape. */
FW_API fw_error* fw_session_program(fw_session* session, fw_tensor* const* inputs, size_t count,
                                    fw_program** program);
/* Runs that program. `outputs` follow the ports, and are treated as by fw_program_run. */
FW_API fw_error* fw_session_run(fw_session* session, fw_tensor* const* inputs, size_t input_count,
                                fw_tensor** outputs, size_t output_count);

#ifdef __cplusplus
}
#endif
#endif
