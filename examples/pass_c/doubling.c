/* doubling: x * 2 becomes x + x, which needs no constant. A pass in plain C. */
#include <fusewright/c/plugin.h>
#include <string.h>

typedef struct {
  fw_pass_context* context;
  fw_error* error;
} pass_state;

static bool is_two(const fw_value* value) {
  const fw_node* node = fw_value_producer(value);
  const fw_type type = fw_value_type(value);
  if (node == NULL || strcmp(fw_node_op(node), "Constant") != 0) return false;
  if (type.rank != 0 || type.dtype == FW_COMPLEX64 || type.dtype == FW_COMPLEX128) return false;
  const fw_tensor* tensor = fw_attrs_find(fw_node_attrs(node), "value").data;
  return fw_tensor_get_float(tensor, 0) == 2;
}

static void visit(void* self, fw_node* node) {
  pass_state* state = self;
  if (state->error != NULL || strcmp(fw_node_op(node), "Mul") != 0) return;
  if (!is_two(fw_node_input(node, 1))) return;

  fw_graph* graph = fw_node_graph(node);
  fw_value* const operands[] = {fw_node_input(node, 0), fw_node_input(node, 0)};
  fw_node* sum = NULL;
  state->error = fw_graph_add(graph, "Add", operands, 2, NULL, &sum);
  if (state->error != NULL) return;
  fw_pass_remark(state->context, node, true, "adds the operand to itself");
  state->error = fw_graph_replace_uses(graph, fw_node_output(node, 0), fw_node_output(sum, 0));
}

static fw_error* run(void* self, fw_graph* graph, fw_pass_context* context) {
  (void)self;
  pass_state state = {context, NULL};
  fw_error* error = fw_graph_nodes(graph, visit, &state);
  return error != NULL ? error : state.error;
}

fw_error* fw_plugin_entry(fw_registry* registry) {
  const fw_pass_def pass = {
      .size = sizeof pass,
      .name = "doubling",
      .summary = "Replace a multiplication by two with an addition",
      .run = run,
  };
  fw_error* error = fw_registry_require(registry, FW_API_VERSION);
  return error != NULL ? error : fw_registry_add_pass(registry, &pass);
}
