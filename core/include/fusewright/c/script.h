/* Sizes and branches that depend on data. docs/control-flow.md explains.
 *
 * One graph cannot hold them, since its types are known before it runs. A format gives the host a
 * script for such a model: steps that run ordinary graphs, and decide between them what comes next.
 */
#ifndef FUSEWRIGHT_C_SCRIPT_H
#define FUSEWRIGHT_C_SCRIPT_H

#include <fusewright/c/session.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Sizing operators: host functions that choose the types of their results ---- */

typedef struct fw_results fw_results;

/* Adds the next result, uninitialised, if it fits in the memory limit. It is borrowed. */
FW_API fw_error* fw_results_add(fw_results* results, fw_type type, fw_tensor** tensor);

typedef struct fw_sizing_operator_def {
  size_t size;
  const char* name;
  const char* summary;
  /* An operand that is left out is null. */
  fw_error* (*compute)(void* self, fw_tensor* const* operands, size_t count, const fw_attrs* attrs,
                       fw_results* results);
  void* self;
} fw_sizing_operator_def;

/* It shares its names with the other operators, but only a script can call it. */
FW_API fw_error* fw_registry_add_sizing_operator(fw_registry* registry,
                                                 const fw_sizing_operator_def* op);

/* ---- Writing a script ----
 * Steps read and write registers. A register holds a tensor, a sequence of tensors, or nothing.
 * The first ones are the model's inputs, and the others start empty. A register that a loop's body
 * is the first to mention does not keep its value from one trip to the next. */

typedef struct fw_script fw_script;

typedef int32_t fw_register;
/* It reads as nothing, and what is written to it is dropped. */
#define FW_NO_REGISTER (-1)

typedef int32_t fw_step_kind;
enum {
  /* Runs `part`. Its inputs are tensors or nothing. */
  FW_STEP_PART = 1,
  /* Calls the sizing operator `op` with `attrs`. A sequence stands for all of its tensors. */
  FW_STEP_CALL = 2,
  /* Likewise, but the one output is the sequence of all results. */
  FW_STEP_CALL_FOR_SEQUENCE = 3,
  /* () -> the tensor `value` of `attrs`. */
  FW_STEP_CONSTANT = 4,
  /* Reads all inputs, and then writes each to its output. */
  FW_STEP_COPY = 5,
  /* (x) -> a bool that is false if x is nothing. */
  FW_STEP_HAS_VALUE = 6,
  /* (x) -> x, which must not be nothing. */
  FW_STEP_GET_VALUE = 7,
  /* (tensors...) -> their sequence. */
  FW_STEP_SEQUENCE = 8,
  /* (sequence) -> an int64. */
  FW_STEP_LENGTH = 9,
  /* (sequence, position) -> a tensor. A negative position counts from the end. */
  FW_STEP_AT = 10,
  /* (sequence, tensor, position) -> a sequence. With nothing for a position, it appends. */
  FW_STEP_INSERT = 11,
  /* (sequence, position) -> a sequence. With nothing for a position, it drops the last. */
  FW_STEP_ERASE = 12,
  /* (a tensor of one bool). An ELSE may follow, and an END must. */
  FW_STEP_IF = 13,
  FW_STEP_ELSE = 14,
  /* (limit, condition, scanned...) -> (the trip's number, a row of each scanned value).
   * It repeats the steps up to its END, at most `limit` times, once for each row, and while
   * `condition` holds, which the body may write. The first two may be FW_NO_REGISTER. The lists
   * `axes` and `reversed` of `attrs` say how each is scanned; the default is axis 0, forwards. The
   * rows of a sequence are its tensors. */
  FW_STEP_LOOP = 15,
  /* For a loop: (collected...) -> each one's values of all trips, stacked as `axes` and `reversed`
   * say; or nothing, if there was no trip. */
  FW_STEP_END = 16,
  /* (the model's outputs). It is the last step. */
  FW_STEP_RETURN = 17
};

typedef struct fw_step {
  size_t size;
  fw_step_kind kind;
  const fw_register* inputs;
  size_t input_count;
  const fw_register* outputs;
  size_t output_count;
  size_t part;
  const char* op;
  const fw_attrs* attrs; /* May be null. */
  const char* source;    /* Null, or what messages call it, such as "node 'nms'". */
} fw_step;

/* A model of its own, with its own programs. Several steps may run one part. */
typedef struct fw_part_def {
  size_t size;
  /* The names of the inputs that `build` gives its graph; the list ends with a null. Each is
   * optional, and may have any type. */
  const char* const* inputs;
  /* As a format's `build`. The script keeps the model open. */
  fw_error* (*build)(void* self, fw_request* request, fw_graph* graph);
  /* Optional. It is called once, even if the part is refused. */
  void (*close)(void* self);
  void* self;
} fw_part_def;

FW_API fw_error* fw_script_add_part(fw_script* script, const fw_part_def* part, size_t* index);
FW_API fw_error* fw_script_add_step(fw_script* script, const fw_step* step);
FW_API fw_error* fw_script_is_sizing_operator(fw_script* script, const char* name, bool* answer);

/* For a format that this plugin has already added. `write` gets what that format's `open` gave, and
 * adds no step if one graph serves the model. */
FW_API fw_error* fw_registry_add_script_reader(fw_registry* registry, const char* format,
                                               fw_error* (*write)(void* self, void* model,
                                                                  fw_script* script),
                                               void* self);

/* ---- Running ----
 * fw_session_run runs a model's script, if it has one. The calls that give one graph or one program
 * ask the format's `build`, which may unroll a loop, or refuse. */

/* The model's script, for reading only. It gives no text if there is none. */
FW_API fw_error* fw_model_print_script(const fw_model* model, fw_text_sink sink, void* self);

/* An fw_error_kind. */
enum { FW_ERROR_CANCELLED = 4 };

/* Like fw_session_run, but it asks `cancelled` before it starts, and before each part, call and
 * trip of a script, on the calling thread. If that answers true, it fails with FW_ERROR_CANCELLED,
 * and the session stays usable. */
FW_API fw_error* fw_session_run_until(fw_session* session, fw_tensor* const* inputs,
                                      size_t input_count, fw_tensor** outputs, size_t output_count,
                                      bool (*cancelled)(void* self), void* self);

#ifdef __cplusplus
}
#endif
#endif
