// Reading graphs: walks, and the accessors of the C API.
#include "ir/structure.hpp"

#include "ir/host_link.hpp"

fw_graph::fw_graph(fw_host* owner) : host(owner) {
  labels.labelled = this;
  if (host != nullptr) fusewright::core::retain_host(host);
}

fw_graph::~fw_graph() {
  nodes.clear();
  if (host != nullptr) fusewright::core::release_host(host);
}

namespace fusewright::core {

bool is_constant(const fw_node& node) {
  return node.operation.op_class == OpClass::Source &&
         std::string_view(node.operation.name) == "Constant";
}

ValueList operands_of(const fw_node& node) {
  ValueList values(node.operands.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = node.operands[i].value;
  return values;
}

std::vector<SymbolicType> result_types(const fw_node& node) {
  std::vector<SymbolicType> types(node.results.size());
  for (size_t i = 0; i < types.size(); ++i) types[i] = node.results[i].type;
  return types;
}

bool types_agree(const SymbolicType& a, const SymbolicType& b) {
  return a == b || (a.dtype == b.dtype && holds_equal(a.shape, b.shape));
}

std::string describe_node(const fw_node& node) {
  const char* op = node.operation.name;
  if (!node.results.empty() && !node.results[0].name.empty())
    return text(op, " '", node.results[0].name, "'");
  if (!node.sources.empty()) return text(op, " from '", node.sources.names()[0], "'");
  return text(op, " node ", node.id);
}

NodeList sorted_nodes(const fw_graph& graph) {
  enum class Mark : uint8_t { New, Open, Done };
  struct Visit {
    fw_node* node;
    size_t next_operand;
  };
  std::vector<Mark> marks(graph.nodes.size(), Mark::New);
  std::vector<Visit> path;
  const auto enter = [&](fw_node* node) {
    if (node == nullptr || node->removed || marks[node->place] == Mark::Done) return;
    if (marks[node->place] == Mark::Open)
      fail("the graph has a cycle through ", describe_node(*node));
    marks[node->place] = Mark::Open;
    path.push_back({node, 0});
  };

  NodeList order;
  order.reserve(graph.nodes.size() - graph.removed_count);
  for (const auto& root : graph.nodes) {
    enter(root.get());
    while (!path.empty()) {
      auto& [node, next_operand] = path.back();
      if (next_operand < node->operands.size()) {
        enter(node->operands[next_operand++].value->producer);
        continue;
      }
      marks[node->place] = Mark::Done;
      order.push_back(node);
      path.pop_back();
    }
  }
  return order;
}

std::vector<bool> find_live_nodes(const fw_graph& graph) {
  std::vector<bool> live(graph.nodes.size());
  NodeList pending;
  const auto reach = [&](const Link& link) {
    fw_node* producer = link.value->producer;
    if (producer == nullptr || live[producer->place]) return;
    live[producer->place] = true;
    pending.push_back(producer);
  };
  for (const GraphOutput& output : graph.outputs) reach(output.link);
  while (!pending.empty()) {
    const fw_node* node = pending.back();
    pending.pop_back();
    for (const Link& operand : node->operands) reach(operand);
  }
  return live;
}

void check_belongs(const fw_graph& graph, const fw_value* value) {
  if (value == nullptr) fail_internally("a value is null");
  if (value->graph != &graph) fail_internally("a value belongs to another graph");
  if (value->producer != nullptr) check_belongs(graph, value->producer);
}

void check_belongs(const fw_graph& graph, const fw_node* node) {
  if (node == nullptr) fail_internally("a node is null");
  if (node->graph != &graph) fail_internally(describe_node(*node), " belongs to another graph");
  if (node->removed) fail_internally(describe_node(*node), " was removed from its graph");
}

}  // namespace fusewright::core

fw_graph* fw_graph_new(fw_host* host) { return new fw_graph(host); }
void fw_graph_free(fw_graph* graph) { delete graph; }
fw_host* fw_graph_host(const fw_graph* graph) { return graph->host; }
fw_attrs* fw_graph_labels(fw_graph* graph) { return &graph->labels; }
size_t fw_graph_input_count(const fw_graph* graph) { return graph->inputs.size(); }
size_t fw_graph_output_count(const fw_graph* graph) { return graph->outputs.size(); }

fw_value* fw_graph_input(const fw_graph* graph, size_t index) {
  return index < graph->inputs.size() ? graph->inputs[index].get() : nullptr;
}

fw_value* fw_graph_output(const fw_graph* graph, size_t index) {
  return index < graph->outputs.size() ? graph->outputs[index].link.value : nullptr;
}

const char* fw_graph_output_name(const fw_graph* graph, size_t index) {
  return index < graph->outputs.size() ? graph->outputs[index].name.c_str() : "";
}

int64_t fw_graph_output_updates(const fw_graph* graph, size_t index) {
  return index < graph->outputs.size() ? graph->outputs[index].updates : -1;
}

fw_error* fw_graph_nodes(const fw_graph* graph, fw_node_sink sink, void* self) {
  return fusewright::detail::guarded([&] {
    for (fw_node* node : fusewright::core::sorted_nodes(*graph)) sink(self, node);
  });
}

uint64_t fw_node_id(const fw_node* node) { return node->id; }
const char* fw_node_op(const fw_node* node) { return node->operation.name; }
fw_graph* fw_node_graph(const fw_node* node) { return node->removed ? nullptr : node->graph; }
const fw_attrs* fw_node_attrs(const fw_node* node) { return &node->attrs; }
fw_attrs* fw_node_labels(fw_node* node) { return &node->labels; }
fw_graph* fw_node_body(const fw_node* node) { return node->body.get(); }
size_t fw_node_input_count(const fw_node* node) { return node->operands.size(); }
size_t fw_node_output_count(const fw_node* node) { return node->results.size(); }
size_t fw_node_source_count(const fw_node* node) { return node->sources.names().size(); }

fw_op_class fw_node_class(const fw_node* node) {
  return static_cast<fw_op_class>(node->operation.op_class);
}

fw_value* fw_node_input(const fw_node* node, size_t index) {
  return index < node->operands.size() ? node->operands[index].value : nullptr;
}

fw_value* fw_node_output(const fw_node* node, size_t index) {
  return index < node->results.size() ? const_cast<fw_value*>(&node->results[index]) : nullptr;
}

const char* fw_node_source(const fw_node* node, size_t index) {
  return index < fw_node_source_count(node) ? node->sources.names()[index].c_str() : "";
}

fw_type fw_value_type(const fw_value* value) {
  for (const fusewright::Extent extent : value->type.shape) extent.pin();
  return {fw_value_dtype(value), value->hints.size(), value->hints.data()};
}

void fw_value_extents(const fw_value* value, fw_extent* extents) {
  for (const fusewright::Extent extent : value->type.shape)
    *extents++ = fw_extent_simplify(extent.c());
}

fw_dtype fw_value_dtype(const fw_value* value) { return static_cast<fw_dtype>(value->type.dtype); }
size_t fw_value_rank(const fw_value* value) { return value->hints.size(); }
fw_graph* fw_value_graph(const fw_value* value) { return value->graph; }
fw_node* fw_value_producer(const fw_value* value) { return value->producer; }
size_t fw_value_index(const fw_value* value) { return value->index; }
const char* fw_value_name(const fw_value* value) { return value->name.c_str(); }
size_t fw_value_use_count(const fw_value* value) { return value->uses.size(); }

fw_use fw_value_use(const fw_value* value, size_t index) {
  return index < value->uses.size() ? value->uses[index] : fw_use{};
}
