// Graphs, nodes, values and groups in C++. c/graph.h has the contracts.
// Graph, Node and Value are handles: cheap to copy, and null when default-constructed.
#pragma once

#include <fusewright/c/graph.h>

#include <fusewright/types.hpp>
#include <optional>

namespace fusewright {

class Graph;
class Node;
struct Use;

enum class OpClass : fw_op_class {
  Source = FW_CLASS_SOURCE,
  Elementwise = FW_CLASS_ELEMENTWISE,
  Movement = FW_CLASS_MOVEMENT,
  Reduction = FW_CLASS_REDUCTION,
  Contraction = FW_CLASS_CONTRACTION,
  Recipe = FW_CLASS_RECIPE,
  Opaque = FW_CLASS_OPAQUE,
  Fused = FW_CLASS_FUSED,
};

class Value {
public:
  Value() = default;
  explicit Value(fw_value* handle) : handle_(handle) {}

  Type type() const { return Type::from_c(fw_value_type(handle_)); }
  DType dtype() const { return static_cast<DType>(fw_value_type(handle_).dtype); }
  Shape shape() const { return type().shape; }
  // The shape without a copy.
  std::span<const int64_t> dims() const {
    const fw_type type = fw_value_type(handle_);
    return {type.dims, type.rank};
  }
  int64_t rank() const { return static_cast<int64_t>(dims().size()); }
  int64_t elements() const { return element_count(dims()); }
  int64_t bytes() const { return elements() * bytes_of(dtype()); }

  Graph graph() const;
  // The node that makes it; with `op`, only if that is its operator.
  std::optional<Node> producer(std::string_view op = {}) const;
  // Its tensor if a Constant makes it, else none.
  Tensor constant() const;
  size_t index() const { return fw_value_index(handle_); }
  std::string name() const { return fw_value_name(handle_); }
  void set_name(const std::string& name) const { fw_value_set_name(handle_, name.c_str()); }
  size_t use_count() const { return fw_value_use_count(handle_); }
  std::vector<Use> uses() const;

  explicit operator bool() const { return handle_ != nullptr; }
  bool operator==(const Value&) const = default;
  fw_value* handle() const { return handle_; }

private:
  fw_value* handle_ = nullptr;
};

using Values = std::vector<Value>;

class Node {
public:
  Node() = default;
  explicit Node(fw_node* handle) : handle_(handle) {}

  uint64_t id() const { return fw_node_id(handle_); }
  std::string_view op() const { return fw_node_op(handle_); }
  OpClass op_class() const { return static_cast<OpClass>(fw_node_class(handle_)); }
  // Null once the node has been removed.
  Graph graph() const;
  // Null unless the node is Fused.
  Graph body() const;
  AttrsView attrs() const { return AttrsView(fw_node_attrs(handle_)); }
  AttrsRef labels() const { return AttrsRef(fw_node_labels(handle_)); }

  size_t input_count() const { return fw_node_input_count(handle_); }
  Value input(size_t index) const { return Value(fw_node_input(handle_, index)); }
  Values inputs() const {
    Values list(input_count());
    for (size_t i = 0; i < list.size(); ++i) list[i] = input(i);
    return list;
  }
  void set_input(size_t index, Value value) const {
    detail::check(fw_node_set_input(handle_, index, value.handle()));
  }
  size_t output_count() const { return fw_node_output_count(handle_); }
  Value output(size_t index = 0) const { return Value(fw_node_output(handle_, index)); }
  Values outputs() const {
    Values list(output_count());
    for (size_t i = 0; i < list.size(); ++i) list[i] = output(i);
    return list;
  }

  std::vector<std::string> sources() const {
    std::vector<std::string> list(fw_node_source_count(handle_));
    for (size_t i = 0; i < list.size(); ++i) list[i] = fw_node_source(handle_, i);
    return list;
  }
  void add_source(const std::string& source) const { fw_node_add_source(handle_, source.c_str()); }

  std::vector<Tensor> evaluate(const std::vector<Tensor>& operands) const {
    std::vector<Tensor> results;
    detail::check(fw_node_evaluate(handle_, detail::handles(operands).data(), operands.size(),
                                   detail::collect<Tensor, fw_tensor>, &results));
    return results;
  }

  explicit operator bool() const { return handle_ != nullptr; }
  bool operator==(const Node&) const = default;
  fw_node* handle() const { return handle_; }

private:
  fw_node* handle_ = nullptr;
};

using Nodes = std::vector<Node>;

// An operand slot of a node; or, with a null node, an output position of the graph.
struct Use {
  Node node;
  size_t slot = 0;
};

class OwnedGraph;

class Graph {
public:
  Graph() = default;
  explicit Graph(fw_graph* handle) : handle_(handle) {}

  fw_host* host() const { return fw_graph_host(handle_); }
  AttrsRef labels() const { return AttrsRef(fw_graph_labels(handle_)); }
  OwnedGraph clone() const;
  void verify() const { detail::check(fw_graph_verify(handle_)); }
  void parse(std::string_view fwir, const std::string& origin = "<text>") const {
    detail::check(fw_graph_parse(handle_, fwir.data(), fwir.size(), origin.c_str()));
  }
  std::string print(bool abridge = false) const {
    std::string fwir;
    detail::check(fw_graph_print(handle_, abridge, detail::append_text, &fwir));
    return fwir;
  }

  Value add_input(const std::string& name, const Type& type) const {
    fw_value* value = nullptr;
    detail::check(fw_graph_add_input(handle_, name.c_str(), type.c(), &value));
    return Value(value);
  }
  size_t input_count() const { return fw_graph_input_count(handle_); }
  Value input(size_t index) const { return Value(fw_graph_input(handle_, index)); }
  Values inputs() const {
    Values list(input_count());
    for (size_t i = 0; i < list.size(); ++i) list[i] = input(i);
    return list;
  }

  // `updates` is the position of the input whose new value this is.
  void add_output(const std::string& name, Value value, std::optional<size_t> updates = {}) const {
    const int64_t input = updates ? static_cast<int64_t>(*updates) : -1;
    detail::check(fw_graph_add_output(handle_, name.c_str(), value.handle(), input));
  }
  void set_output(size_t index, Value value) const {
    detail::check(fw_graph_set_output(handle_, index, value.handle()));
  }
  size_t output_count() const { return fw_graph_output_count(handle_); }
  Value output(size_t index) const { return Value(fw_graph_output(handle_, index)); }
  Values outputs() const {
    Values list(output_count());
    for (size_t i = 0; i < list.size(); ++i) list[i] = output(i);
    return list;
  }
  std::string output_name(size_t index) const { return fw_graph_output_name(handle_, index); }
  std::optional<size_t> output_updates(size_t index) const {
    const int64_t input = fw_graph_output_updates(handle_, index);
    return input < 0 ? std::nullopt : std::optional(static_cast<size_t>(input));
  }

  [[gnu::noinline]] Node add_node(std::string_view op, const Values& operands,
                                  const Attrs& attrs = {}) const {
    fw_node* node = nullptr;
    detail::check(fw_graph_add(handle_, std::string(op).c_str(), detail::handles(operands).data(),
                               operands.size(), attrs.handle(), &node));
    return Node(node);
  }
  // Adds a node and gives its first result.
  Value add(std::string_view op, const Values& operands, const Attrs& attrs = {}) const {
    return add_node(op, operands, attrs).output();
  }
  [[gnu::noinline]] Value constant(const Tensor& tensor) const {
    return add("Constant", {}, {{"value", tensor}});
  }

  // A snapshot, producers first, so editing is safe while walking it; with `op`, only those nodes.
  Nodes nodes(std::string_view op = {}) const {
    Nodes list;
    detail::check(fw_graph_nodes(handle_, detail::collect<Node, fw_node>, &list));
    if (!op.empty()) std::erase_if(list, [op](Node node) { return node.op() != op; });
    return list;
  }
  void replace_uses(Value from, Value to) const {
    detail::check(fw_graph_replace_uses(handle_, from.handle(), to.handle()));
  }
  void remove_dead() const { fw_graph_remove_dead(handle_); }
  Node fuse(const Nodes& nodes) const {
    fw_node* fused = nullptr;
    detail::check(fw_graph_fuse(handle_, detail::handles(nodes).data(), nodes.size(), &fused));
    return Node(fused);
  }
  Nodes expand(Node node) const {
    Nodes added;
    detail::check(fw_graph_expand(handle_, node.handle(), detail::collect<Node, fw_node>, &added));
    return added;
  }

  explicit operator bool() const { return handle_ != nullptr; }
  bool operator==(const Graph&) const = default;
  fw_graph* handle() const { return handle_; }

private:
  fw_graph* handle_ = nullptr;
};

// A graph that is freed with this object.
class OwnedGraph : public Graph {
public:
  OwnedGraph() = default;
  explicit OwnedGraph(fw_host* host) : Graph(fw_graph_new(host)) {}
  explicit OwnedGraph(fw_graph* owned) : Graph(owned) {}
  OwnedGraph(OwnedGraph&& other) noexcept { std::swap<Graph>(*this, other); }
  OwnedGraph& operator=(OwnedGraph&& other) noexcept {
    std::swap<Graph>(*this, other);
    return *this;
  }
  ~OwnedGraph() {
    if (handle() != nullptr) fw_graph_free(handle());
  }
};

// A partition of a graph's nodes that stays acyclic. Any member stands for its group.
class Groups {
public:
  explicit Groups(Graph graph) { detail::check(fw_groups_new(graph.handle(), &handle_)); }
  Groups(const Groups&) = delete;
  Groups& operator=(const Groups&) = delete;
  ~Groups() { fw_groups_free(handle_); }

  Node leader(Node node) const { return Node(fw_groups_leader(handle_, node.handle())); }
  size_t size(Node node) const { return fw_groups_size(handle_, node.handle()); }
  Nodes members(Node node) const { return visit(fw_groups_members, node); }
  Nodes producers(Node node) const { return visit(fw_groups_producers, node); }
  Nodes consumers(Node node) const { return visit(fw_groups_consumers, node); }
  bool can_merge(const Nodes& nodes) const {
    return fw_groups_can_merge(handle_, detail::handles(nodes).data(), nodes.size());
  }
  bool merge(const Nodes& nodes) {
    return fw_groups_merge(handle_, detail::handles(nodes).data(), nodes.size());
  }

private:
  Nodes visit(decltype(&fw_groups_members) walk, Node node) const {
    Nodes list;
    walk(handle_, node.handle(), detail::collect<Node, fw_node>, &list);
    return list;
  }

  fw_groups* handle_ = nullptr;
};

inline Graph Value::graph() const { return Graph(fw_value_graph(handle_)); }

inline std::optional<Node> Value::producer(std::string_view op) const {
  const Node node(fw_value_producer(handle_));
  if (!node || (!op.empty() && node.op() != op)) return std::nullopt;
  return node;
}

inline Tensor Value::constant() const {
  const std::optional<Node> node = producer("Constant");
  return node ? node->attrs().get_tensor("value") : Tensor();
}

inline std::vector<Use> Value::uses() const {
  std::vector<Use> list(use_count());
  for (size_t i = 0; i < list.size(); ++i) {
    const fw_use use = fw_value_use(handle_, i);
    list[i] = {Node(use.node), use.slot};
  }
  return list;
}

inline Graph Node::graph() const { return Graph(fw_node_graph(handle_)); }
inline Graph Node::body() const { return Graph(fw_node_body(handle_)); }

inline OwnedGraph Graph::clone() const {
  fw_graph* copy = nullptr;
  detail::check(fw_graph_clone(handle_, &copy));
  return OwnedGraph(copy);
}

}  // namespace fusewright

// For look-ups only: the order of a hash table differs from run to run.
template <>
struct std::hash<fusewright::Node> {
  size_t operator()(fusewright::Node node) const noexcept {
    return std::hash<fw_node*>()(node.handle());
  }
};

template <>
struct std::hash<fusewright::Value> {
  size_t operator()(fusewright::Value value) const noexcept {
    return std::hash<fw_value*>()(value.handle());
  }
};
