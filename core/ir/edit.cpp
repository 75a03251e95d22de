// Editing graphs. Every change of a use list goes through link_use and unlink_use.
#include "ir/driver_link.hpp"
#include "ir/limits.hpp"
#include "ir/structure.hpp"

namespace fusewright::core {
namespace {

Link& link_of(fw_graph& graph, fw_use use) {
  return use.node != nullptr ? use.node->operands[use.slot] : graph.outputs[use.slot].link;
}

void link_use(fw_value& value, fw_use use) {
  link_of(*value.graph, use) = {&value, value.uses.size()};
  value.uses.push_back(use);
}

// The link keeps its value, so that a removed node can still be read.
void unlink_use(Link link) {
  fw_value& value = *link.value;
  const fw_use last = value.uses.back();
  value.uses[link.place] = last;
  link_of(*value.graph, last).place = link.place;
  value.uses.pop_back();
}

void check_replacement(const fw_value& old_value, const fw_value* new_value) {
  check_belongs(*old_value.graph, new_value);
  if (!types_agree(new_value->type, old_value.type))
    fail("a value of type ", new_value->type, " cannot replace one of type ", old_value.type);
}

void redirect_use(fw_graph& graph, fw_use use, fw_value* value) {
  const Link link = link_of(graph, use);
  check_replacement(*link.value, value);
  if (link.value == value) return;
  unlink_use(link);
  link_use(*value, use);
  count_edit(&graph);
}

// Hands `sources` to the nodes behind `start`, from `oldest_id` on, that have none. Each node is
// entered once in its life, so all such walks together are linear.
void spread_sources(const SourceNames& sources, const fw_value& start, uint64_t oldest_id) {
  if (sources.empty()) return;
  NodeList pending{start.producer};
  while (!pending.empty()) {
    fw_node* node = pending.back();
    pending.pop_back();
    if (node == nullptr || node->id < oldest_id || !node->sources.empty()) continue;
    node->sources = sources;
    for (const Link& operand : node->operands) pending.push_back(operand.value->producer);
  }
}

void check_update(const fw_graph& graph, const std::string& name, const SymbolicType& type,
                  int64_t updates) {
  if (updates < 0 || updates >= std::ssize(graph.inputs))
    fail("output '", name, "' updates input ", updates, ", which does not exist");
  const fw_value& input = *graph.inputs[updates];
  if (input.is_updated) fail("input '", input.name, "' is updated by two outputs");
  if (!types_agree(input.type, type)) {
    fail("output '", name, "' has the type ", type, ", but it updates '", input.name, "', of type ",
         input.type);
  }
}

void set_type(fw_value& value, SymbolicType type) {
  for (const Extent extent : type.shape) adopt_symbols(Graph(value.graph), symbols_of(extent));
  value.hints = hints_of(type.shape);
  value.type = std::move(type);
}

}  // namespace

void admit_type(SymbolicType& type) {
  std::array<int64_t, kMaxRank> hints{};
  for (size_t i = 0; i < std::min(kMaxRank, type.shape.size()); ++i)
    hints[i] = type.shape[i].hint();
  check_type({static_cast<fw_dtype>(type.dtype), type.shape.size(), hints.data()});
  for (Extent& extent : type.shape) {
    if (extent.c().formula == nullptr) continue;
    if (extent.hint() >= FW_LEAST_SYMBOL) {
      holds(extent >= FW_LEAST_SYMBOL);
    } else {
      holds(equal(extent, extent.hint()));
      extent = extent.hint();
    }
  }
}

void count_edit(fw_graph* graph) {
  for (; graph != nullptr; graph = graph->parent != nullptr ? graph->parent->graph : nullptr)
    ++graph->edits;
}

uint64_t edit_count(Graph graph) { return graph.handle()->edits; }

fw_value* add_input(fw_graph& graph, const std::string& name, const SymbolicType& type) {
  if (!name.empty() && graph.input_names.contains(name)) fail("two inputs are named '", name, "'");
  auto value = std::make_unique<fw_value>();
  value->graph = &graph;
  value->index = graph.inputs.size();
  set_type(*value, type);
  value->name = name;
  if (!name.empty()) graph.input_names.insert(name);
  count_edit(&graph);
  return graph.inputs.emplace_back(std::move(value)).get();
}

void add_output(fw_graph& graph, const std::string& name, fw_value* value, int64_t updates) {
  check_belongs(graph, value);
  if (updates != -1) {
    check_update(graph, name, value->type, updates);
    graph.inputs[updates]->is_updated = true;
  }
  graph.outputs.push_back({name, {}, updates});
  link_use(*value, {nullptr, graph.outputs.size() - 1});
  count_edit(&graph);
}

void check_room(const fw_graph& graph, size_t nodes) {
  if (graph.nodes.size() - graph.removed_count + nodes > kMaxNodes)
    fail("the graph exceeds the limit of ", kMaxNodes, " nodes");
}

fw_node* append_node(fw_graph& graph, const Operation& operation, ValueSpan operands,
                     std::vector<SymbolicType> results) {
  check_room(graph, 1);
  for (const SymbolicType& type : results) adopt_symbols(Graph(&graph), symbols_of(type.shape));
  fw_node* node = graph.nodes.emplace_back(std::make_unique<fw_node>()).get();
  node->graph = &graph;
  node->id = graph.next_id++;
  node->place = graph.nodes.size() - 1;
  node->operation = operation;
  node->labels.labelled = &graph;
  node->results.resize(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    fw_value& result = node->results[i];
    result.graph = &graph;
    result.producer = node;
    result.index = i;
    set_type(result, std::move(results[i]));
  }
  node->operands.resize(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) link_use(*operands[i], {node, i});
  count_edit(&graph);
  return node;
}

fw_node* append_fused(fw_graph& graph, ValueSpan operands, GraphPtr body) {
  adopt_symbols(Graph(&graph), body->symbols.get());
  std::vector<SymbolicType> results;
  results.reserve(body->outputs.size());
  for (const GraphOutput& output : body->outputs) results.push_back(output.link.value->type);
  fw_node* node = append_node(graph, Operation{}, operands, std::move(results));
  body->parent = node;
  node->body = std::move(body);
  check_body_signature(*node);
  return node;
}

void remove_node(fw_node& node) {
  for (const Link& operand : node.operands) unlink_use(operand);
  node.removed = true;
  ++node.graph->removed_count;
  count_edit(node.graph);
}

void move_uses(fw_value& from, fw_value& to) {
  if (&from == &to) return;
  for (const fw_use use : std::exchange(from.uses, {})) {
    const bool stays = use.node != nullptr && use.node == to.producer;
    link_use(stays ? from : to, use);
    if (!stays) count_edit(from.graph);
  }
  if (to.name.empty() && to.producer != nullptr && from.producer != nullptr) to.name = from.name;
}

void free_removed(Graph graph) {
  fw_graph& inside = *graph.handle();
  std::erase_if(inside.nodes, [](const auto& node) { return node->removed; });
  inside.removed_count = 0;
  for (size_t i = 0; i < inside.nodes.size(); ++i) {
    fw_node& node = *inside.nodes[i];
    node.place = i;
    if (node.body) free_removed(Graph(node.body.get()));
  }
}

}  // namespace fusewright::core

namespace fw = fusewright;
namespace core = fusewright::core;

fw_error* fw_graph_add_input(fw_graph* graph, const char* name, fw_type type, fw_value** value) {
  const fw::SymbolicType given = fw::SymbolicType::of(fw::Type::from_c(type));
  return fw_graph_add_symbolic_input(graph, name, given.c(), value);
}

fw_error* fw_graph_add_symbolic_input(fw_graph* graph, const char* name, fw_symbolic_type type,
                                      fw_value** value) {
  return fw::detail::guarded([&] {
    fw::SymbolicType given = fw::SymbolicType::from_c(type);
    core::admit_type(given);
    *value = core::add_input(*graph, name != nullptr ? name : "", given);
  });
}

fw_error* fw_graph_add_output(fw_graph* graph, const char* name, fw_value* value, int64_t updates) {
  return fw::detail::guarded(
      [&] { core::add_output(*graph, name != nullptr ? name : "", value, updates); });
}

fw_error* fw_graph_set_output(fw_graph* graph, size_t index, fw_value* value) {
  return fw::detail::guarded([&] {
    if (index >= graph->outputs.size()) core::fail_internally("the graph has no output ", index);
    core::redirect_use(*graph, {nullptr, index}, value);
  });
}

fw_error* fw_node_set_input(fw_node* node, size_t index, fw_value* value) {
  return fw::detail::guarded([&] {
    core::check_belongs(*node->graph, node);
    if (index >= node->operands.size())
      core::fail_internally(core::describe_node(*node), " has no operand ", index);
    core::redirect_use(*node->graph, {node, index}, value);
  });
}

fw_error* fw_graph_replace_uses(fw_graph* graph, fw_value* from, fw_value* to) {
  return fw::detail::guarded([&] {
    core::check_belongs(*graph, from);
    core::check_replacement(*from, to);
    core::move_uses(*from, *to);
    if (const fw_node* replaced = from->producer)
      core::spread_sources(replaced->sources, *to, replaced->id);
  });
}

void fw_graph_remove_dead(fw_graph* graph) {
  const std::vector<bool> live = core::find_live_nodes(*graph);
  for (const auto& node : graph->nodes) {
    if (node->removed) continue;
    if (!live[node->place]) {
      core::remove_node(*node);
    } else if (node->body) {
      fw_graph_remove_dead(node->body.get());
    }
  }
}

void fw_node_add_source(fw_node* node, const char* source) {
  core::SourceNames alone;
  alone.add(source);
  const bool was_empty = node->sources.empty();
  if (was_empty) {
    node->sources = alone;
  } else {
    node->sources.add(source);
  }
  for (const core::Link& operand : node->operands) core::spread_sources(alone, *operand.value, 0);
}

void fw_value_set_name(fw_value* value, const char* name) {
  const std::string wanted = name != nullptr ? name : "";
  if (wanted == value->name) return;
  if (value->producer == nullptr) {
    auto& names = value->graph->input_names;
    if (!value->name.empty()) names.erase(names.find(value->name));
    if (!wanted.empty()) names.insert(wanted);
  }
  value->name = wanted;
  core::count_edit(value->graph);
}
