/* Graphs of pure values, and cycle-safe grouping. docs/primitives.md defines the operators.
 * A graph may be read by many threads or edited by one. */
#ifndef FUSEWRIGHT_C_GRAPH_H
#define FUSEWRIGHT_C_GRAPH_H

#include <fusewright/c/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The registry of plugins, in which a graph looks up its operators. See c/session.h. */
typedef struct fw_host fw_host;
typedef struct fw_graph fw_graph;
/* Node and value handles stay valid, even once removed from their graph, until the running pass
 * returns; outside a pass, until the graph is freed or given to a pipeline. */
typedef struct fw_node fw_node;
typedef struct fw_value fw_value;

typedef void (*fw_node_sink)(void* self, fw_node* node);
typedef void (*fw_value_sink)(void* self, fw_value* value);
/* Borrowed: retain the tensor to keep it. */
typedef void (*fw_tensor_sink)(void* self, fw_tensor* tensor);

/* ---- Graphs ---- */

/* Owned. A graph keeps its host alive. */
FW_API fw_graph* fw_graph_new(fw_host* host);
/* Owned. Constants are shared, not copied. */
FW_API fw_error* fw_graph_clone(const fw_graph* source, fw_graph** graph);
FW_API void fw_graph_free(fw_graph* graph);
FW_API fw_host* fw_graph_host(const fw_graph* graph);
/* Notes that change no result. They are kept by the text form. */
FW_API fw_attrs* fw_graph_labels(fw_graph* graph);

/* Fills an empty graph from .fwir text; `origin` names the text in messages. */
FW_API fw_error* fw_graph_parse(fw_graph* graph, const char* text, size_t length,
                                const char* origin);
/* With `abridge`, large constants are left out, and the text is for reading only. */
FW_API fw_error* fw_graph_print(const fw_graph* graph, bool abridge, fw_text_sink sink, void* self);
FW_API fw_error* fw_graph_verify(const fw_graph* graph);

FW_API fw_error* fw_graph_add_input(fw_graph* graph, const char* name, fw_type type,
                                    fw_value** value);
FW_API size_t fw_graph_input_count(const fw_graph* graph);
FW_API fw_value* fw_graph_input(const fw_graph* graph, size_t index);

/* `updates` is the position of the input whose new value this output is, or -1. */
FW_API fw_error* fw_graph_add_output(fw_graph* graph, const char* name, fw_value* value,
                                     int64_t updates);
/* The new value must have the type of the old one. */
FW_API fw_error* fw_graph_set_output(fw_graph* graph, size_t index, fw_value* value);
FW_API size_t fw_graph_output_count(const fw_graph* graph);
FW_API fw_value* fw_graph_output(const fw_graph* graph, size_t index);
FW_API const char* fw_graph_output_name(const fw_graph* graph, size_t index);
FW_API int64_t fw_graph_output_updates(const fw_graph* graph, size_t index);

/* Checks the operands and attributes (which may be null), and infers the results' types.
 * A primitive's attributes are stored in canonical form, with defaults filled in. */
FW_API fw_error* fw_graph_add(fw_graph* graph, const char* op, fw_value* const* operands,
                              size_t operand_count, const fw_attrs* attrs, fw_node** node);
/* Visits the nodes, producers first, in an order that depends only on the graph's history.
 * Bodies of Fused nodes are not entered. Fails on a cycle. */
FW_API fw_error* fw_graph_nodes(const fw_graph* graph, fw_node_sink sink, void* self);
/* Redirects every use of `from`, outputs included, to `to`, which has the same type. A use by the
 * producer of `to` is left alone. New nodes behind `to` inherit the sources of `from`. */
FW_API fw_error* fw_graph_replace_uses(fw_graph* graph, fw_value* from, fw_value* to);
/* Removes the nodes that no output depends on. The pass driver does this after every pass. */
FW_API void fw_graph_remove_dead(fw_graph* graph);

/* Replaces `nodes` by one Fused node, at a cost that does not depend on the rest of the graph.
 * Fused members are flattened, and the Constants that members read are shared into the body. The
 * operands are the other outside values, and the results the values used outside; whatever serves
 * no result is dropped. The set must form no cycle with other nodes: choose it with fw_groups. */
FW_API fw_error* fw_graph_fuse(fw_graph* graph, fw_node* const* nodes, size_t count,
                               fw_node** fused);
/* Replaces a Fused node by its body, or an operator by its recipe, and visits the new nodes,
 * producers first. The sink may be null. If it fails, the graph is as it was. */
FW_API fw_error* fw_graph_expand(fw_graph* graph, fw_node* node, fw_node_sink sink, void* self);

/* ---- Nodes ---- */

typedef int32_t fw_op_class;
enum {
  FW_CLASS_SOURCE = 1,
  FW_CLASS_ELEMENTWISE = 2,
  FW_CLASS_MOVEMENT = 3,
  FW_CLASS_REDUCTION = 4,
  FW_CLASS_CONTRACTION = 5,
  FW_CLASS_RECIPE = 6, /* Defined by a recipe: a big operator, or arithmetic on complex values. */
  FW_CLASS_OPAQUE = 7, /* Defined by a host function of its own. */
  FW_CLASS_FUSED = 8
};

/* Unique in its graph, rising with creation, and never reused. */
FW_API uint64_t fw_node_id(const fw_node* node);
FW_API const char* fw_node_op(const fw_node* node);
FW_API fw_op_class fw_node_class(const fw_node* node);
/* Null once the node has been removed. */
FW_API fw_graph* fw_node_graph(const fw_node* node);
/* What the node computes; fixed at creation. */
FW_API const fw_attrs* fw_node_attrs(const fw_node* node);
/* Notes that change no result. `skip: true` asks passes to leave the node alone. */
FW_API fw_attrs* fw_node_labels(fw_node* node);
/* The body of a Fused node, else null. It may be edited as long as its signature stays. */
FW_API fw_graph* fw_node_body(const fw_node* node);
FW_API size_t fw_node_input_count(const fw_node* node);
FW_API fw_value* fw_node_input(const fw_node* node, size_t index);
/* The new operand must have the type of the old one. */
FW_API fw_error* fw_node_set_input(fw_node* node, size_t index, fw_value* value);
FW_API size_t fw_node_output_count(const fw_node* node);
FW_API fw_value* fw_node_output(const fw_node* node, size_t index);
/* The names of the model's own nodes that this one came from. */
FW_API size_t fw_node_source_count(const fw_node* node);
FW_API const char* fw_node_source(const fw_node* node, size_t index);
/* Adds a source to this node, and to the nodes behind it that have none yet. */
FW_API void fw_node_add_source(fw_node* node, const char* source);
/* Computes the results of any node by the reference semantics. They may share storage with the
 * operands or with constants. */
FW_API fw_error* fw_node_evaluate(const fw_node* node, fw_tensor* const* operands, size_t count,
                                  fw_tensor_sink sink, void* self);

/* ---- Values ---- */

FW_API fw_type fw_value_type(const fw_value* value);
FW_API fw_graph* fw_value_graph(const fw_value* value);
/* Null for an input of the graph. */
FW_API fw_node* fw_value_producer(const fw_value* value);
/* The position among its producer's results, or among the graph's inputs. */
FW_API size_t fw_value_index(const fw_value* value);
/* Empty if it has none. Only the names of inputs need be unique. */
FW_API const char* fw_value_name(const fw_value* value);
FW_API void fw_value_set_name(fw_value* value, const char* name);

/* One operand slot of a node; or, with a null node, one output position of the graph. */
typedef struct fw_use {
  fw_node* node;
  size_t slot;
} fw_use;

FW_API size_t fw_value_use_count(const fw_value* value);
FW_API fw_use fw_value_use(const fw_value* value, size_t index);

/* ---- Grouping ----
 * A partition of a graph's nodes that stays acyclic. Each node starts in a group of its own, and
 * any member stands for its group. Constants belong to no group and make no edge. The graph's
 * edges are read once, at creation. A check costs at most the part of the graph that lies between
 * the groups in a topological order, which is kept up to date as groups merge. */

typedef struct fw_groups fw_groups;

/* Owned. */
FW_API fw_error* fw_groups_new(const fw_graph* graph, fw_groups** groups);
FW_API void fw_groups_free(fw_groups* groups);
/* The member that represents the group until its next merge; null for a node in no group. */
FW_API fw_node* fw_groups_leader(fw_groups* groups, const fw_node* node);
FW_API size_t fw_groups_size(fw_groups* groups, const fw_node* node);
/* Producers first. */
FW_API void fw_groups_members(fw_groups* groups, const fw_node* node, fw_node_sink sink,
                              void* self);
/* The leaders of the neighbouring groups, each once. */
FW_API void fw_groups_producers(fw_groups* groups, const fw_node* node, fw_node_sink sink,
                                void* self);
FW_API void fw_groups_consumers(fw_groups* groups, const fw_node* node, fw_node_sink sink,
                                void* self);
/* Whether no path leaves these groups and comes back to them. They need not be neighbours. */
FW_API bool fw_groups_can_merge(fw_groups* groups, fw_node* const* nodes, size_t count);
/* Makes them one group; or, if that would make a cycle, changes nothing and returns false. */
FW_API bool fw_groups_merge(fw_groups* groups, fw_node* const* nodes, size_t count);

#ifdef __cplusplus
}
#endif
#endif
