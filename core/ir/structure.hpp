// The inside of graphs, nodes and values, and the edits that keep them consistent.
#pragma once

#include <fusewright/c/plugin.h>

#include <fusewright/graph.hpp>
#include <memory>
#include <unordered_set>

#include "ir/attrs.hpp"
#include "ir/sources.hpp"
#include "ir/symbolic.hpp"

namespace fusewright::core {

struct Primitive;

// A use as its user holds it. Knowing its place in the value's list makes unlinking O(1).
struct Link {
  fw_value* value = nullptr;
  size_t place = 0;
};

struct GraphOutput {
  std::string name;
  Link link;
  int64_t updates = -1;
};

// What a node computes, apart from its attributes and its body.
struct Operation {
  const char* name = "Fused";
  OpClass op_class = OpClass::Fused;
  const Primitive* primitive = nullptr;
  const fw_operator_def* registered = nullptr;
};

}  // namespace fusewright::core

struct fw_value {
  fw_graph* graph = nullptr;
  fw_node* producer = nullptr;
  size_t index = 0;
  fusewright::SymbolicType type;  // As first written: a guard may have rewritten it since.
  fusewright::Shape hints;
  std::string name;
  std::vector<fw_use> uses;
  bool is_updated = false;  // An input that has an output as its new value.
};

struct fw_node {
  fw_graph* graph = nullptr;
  uint64_t id = 0;
  size_t place = 0;  // In fw_graph::nodes: a dense index for side tables.
  bool removed = false;
  fusewright::core::Operation operation;
  fw_attrs attrs;
  fw_attrs labels;
  fusewright::core::SourceNames sources;
  std::vector<fusewright::core::Link> operands;
  std::vector<fw_value> results;  // Never resized, so handles stay valid.
  std::unique_ptr<fw_graph> body;
};

struct fw_graph {
  explicit fw_graph(fw_host* owner);
  fw_graph(const fw_graph&) = delete;
  fw_graph& operator=(const fw_graph&) = delete;
  ~fw_graph();

  fw_host* host;
  fusewright::core::SymbolsRef symbols;  // Null until it has a symbolic extent.
  fw_node* parent = nullptr;             // The Fused node whose body this is.
  fw_attrs labels;
  std::vector<std::unique_ptr<fw_value>> inputs;
  std::unordered_multiset<std::string> input_names;
  std::vector<std::unique_ptr<fw_node>> nodes;  // By rising id, the removed ones included.
  std::vector<fusewright::core::GraphOutput> outputs;
  size_t removed_count = 0;
  uint64_t next_id = 0;
  uint64_t edits = 0;
};

namespace fusewright::core {

using GraphPtr = std::unique_ptr<fw_graph>;
using NodeList = std::vector<fw_node*>;
using ValueList = std::vector<fw_value*>;
using ValueSpan = std::span<fw_value* const>;

template <class... Parts>
[[noreturn, gnu::cold]] void fail_internally(const Parts&... parts) {
  throw Error(ErrorKind::Internal, text(parts...));
}

// ---- Reading (structure.cpp) ----

bool is_constant(const fw_node& node);
ValueList operands_of(const fw_node& node);
std::vector<SymbolicType> result_types(const fw_node& node);
inline Type hinted_type(const fw_value& value) { return {value.type.dtype, value.hints}; }
// Whether the types are equal now. A guard keeps the answer true.
bool types_agree(const SymbolicType& a, const SymbolicType& b);
// For messages: the operator, with its result's name or its source.
std::string describe_node(const fw_node& node);
// Producers first, and otherwise by id. Throws on a cycle.
NodeList sorted_nodes(const fw_graph& graph);
// Whether an output depends on each node, by fw_node::place.
std::vector<bool> find_live_nodes(const fw_graph& graph);
// These throw unless their subject is in the graph now.
void check_belongs(const fw_graph& graph, const fw_value* value);
void check_belongs(const fw_graph& graph, const fw_node* node);

// ---- Editing (edit.cpp) ----

// Counts an edit of `graph`, which may be null, and of the graphs around it.
void count_edit(fw_graph* graph);
fw_value* add_input(fw_graph& graph, const std::string& name, const SymbolicType& type);
void add_output(fw_graph& graph, const std::string& name, fw_value* value, int64_t updates = -1);
// Checks the limits, and leaves each symbolic extent 2 or more: one that is 0 or 1 now is pinned.
void admit_type(SymbolicType& type);
// Throws if that many more nodes would pass the limit.
void check_room(const fw_graph& graph, size_t nodes);
// Trusts the caller about the types.
fw_node* append_node(fw_graph& graph, const Operation& operation, ValueSpan operands,
                     std::vector<SymbolicType> results);
// Checks the body's inputs against the operands.
fw_node* append_fused(fw_graph& graph, ValueSpan operands, GraphPtr body);
void remove_node(fw_node& node);
// Moves every use, except those by the producer of `to`.
void move_uses(fw_value& from, fw_value& to);

// ---- Copying (copy.cpp) ----

// A twin of `node`, which may be of another graph, with other operands.
fw_node* copy_node(fw_graph& graph, const fw_node& node, ValueSpan operands);
GraphPtr clone_graph(const fw_graph& source);

// ---- Operators (operators.cpp) ----

fw_node* add_node(fw_graph& graph, std::string_view op, ValueSpan operands, const fw_attrs* attrs);

// Guards a call of a recipe, and any evaluation of what it gives, against endless nesting.
class RecipeNesting {
public:
  explicit RecipeNesting(const char* op);
  RecipeNesting(const RecipeNesting&) = delete;
  RecipeNesting& operator=(const RecipeNesting&) = delete;
  ~RecipeNesting();
};

// A graph from the operands to the results of a node of the recipe class.
GraphPtr recipe_graph(const fw_node& node);

// ---- Pinning (symbolic.cpp) ----

// Pins its operands, its results and its attributes.
void pin_node(const fw_node& node);

// ---- Verifying (verify.cpp) ----

void verify_graph(const fw_graph& graph);
// Throws unless the body takes the node's operands and gives its results.
void check_body_signature(const fw_node& fused);

}  // namespace fusewright::core
