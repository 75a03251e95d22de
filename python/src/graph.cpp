// Graph, Node, Value and Groups.
#include "arrays.hpp"
#include "attrs.hpp"
#include "extents.hpp"
#include "plugins.hpp"
#include "warnings.hpp"

namespace fusewright::python {
namespace {

constexpr std::array kClassNames{"source",      "elementwise", "movement", "reduction",
                                 "contraction", "recipe",      "opaque",   "fused"};

bool is_number(nb::handle object) { return PyNumber_Check(object.ptr()) != 0 && !is_array(object); }

Value number_like(Value like, nb::handle number) {
  if (nb::isinstance<HeldExtent>(number)) return extent_like(like, *to_extent(number));
  const nb::object plain = nb::hasattr(number, "item") ? number.attr("item")() : nb::borrow(number);
  return like.graph().constant(copy_to_tensor(plain, like.dtype(), {"the constant", {}}));
}

// Numbers take the type of the last Value, which is never the condition of a Select.
Values to_operands(std::string_view op, const nb::args& given) {
  Values operands(given.size());
  Value last;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (nb::isinstance<HeldValue>(given[i])) {
      last = operands[i] = nb::cast<const HeldValue&>(given[i]).get();
    } else if (!is_number(given[i])) {
      wrong_type("operand ", i, " of ", op, " must be a Value or a number, not ",
                 class_of(given[i]));
    }
  }
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i]) continue;
    if (!last || (op == "Select" && last == operands[0]))
      wrong_type("operand ", i, " of ", op, " has no Value to take its type from: use constant()");
    operands[i] = number_like(last, given[i]);
  }
  return operands;
}

nb::object add_node(const HeldGraph& self, std::string_view op, const nb::args& operands,
                    const nb::kwargs& attrs) {
  const Node node = self.get().add_node(op, to_operands(op, operands), to_attrs(attrs));
  give_warnings();
  if (node.output_count() == 1) return nb::cast(self.hold(node.output()));
  return nb::tuple(nb::cast(self.hold(node.outputs())));
}

void add_output(const HeldGraph& self, const std::string& name, const HeldValue& value,
                const std::optional<HeldValue>& updates) {
  if (!updates) return self.get().add_output(name, value.get());
  const Value input = updates->get();
  if (input.producer() || input.graph() != self.get())
    fail("output '", name, "' can only update an input of its graph");
  self.get().add_output(name, value.get(), input.index());
}

size_t checked_index(int64_t index, size_t count, const char* what) {
  if (index < 0 || std::cmp_greater_equal(index, count))
    throw nb::index_error(text("there is no ", what, ' ', index).c_str());
  return index;
}

// Fusing nodes that nothing reads makes a node with none.
Value first_result(Node node) {
  return node.output(checked_index(0, node.output_count(), "result"));
}

template <class Handle>
nb::class_<Held<Handle>> handle_class(nb::module_& module, const char* name, const char* doc) {
  using Self = Held<Handle>;
  return nb::class_<Self>(module, name, doc)
      .def("__eq__", &Self::same_as, nb::is_operator())
      .def("__hash__", &Self::hash);
}

template <class Handle>
void bind_labels(nb::class_<Held<Handle>>& type) {
  using Self = Held<Handle>;
  type.def_prop_ro(
          "labels", [](const Self& self) { return to_dict(self.get().labels()); },
          "A copy of the notes that change no result.")
      .def(
          "set_label",
          [](const Self& self, const std::string& name, nb::handle value) {
            set_attr(self.get().labels(), name, value);
          },
          "name"_a, "value"_a.none(), "Set a label, or remove it with None.");
}

// Python calls `method` for `self OP other`, and `reflected` for `other OP self`.
void bind_operator(nb::class_<HeldValue>& type, const char* op, const char* method,
                   const char* reflected) {
  for (const bool is_reflected : {false, true}) {
    const auto combine = [=](const HeldValue& self, nb::handle other) -> nb::object {
      const bool is_value = nb::isinstance<HeldValue>(other);
      if (!is_value && !is_number(other)) return nb::borrow(Py_NotImplemented);
      const Value own = self.get();
      const Value second =
          is_value ? nb::cast<const HeldValue&>(other).get() : number_like(own, other);
      return nb::cast(self.hold(is_reflected ? apply(op, second, own) : apply(op, own, second)));
    };
    type.def(is_reflected ? reflected : method, combine, nb::is_operator());
  }
}

void bind_operators(nb::class_<HeldValue>& type) {
  bind_operator(type, "Add", "__add__", "__radd__");
  bind_operator(type, "Sub", "__sub__", "__rsub__");
  bind_operator(type, "Mul", "__mul__", "__rmul__");
  bind_operator(type, "Div", "__truediv__", "__rtruediv__");
  bind_operator(type, "Pow", "__pow__", "__rpow__");
  bind_operator(type, "Less", "__lt__", "__gt__");
  bind_operator(type, "LessEqual", "__le__", "__ge__");
  const auto in_python = [](const char* function) {
    return [function](const HeldValue& self, nb::handle other) {
      return nb::module_::import_("fusewright._value_operators").attr(function)(self, other);
    };
  };
  type.def("__matmul__", in_python("matmul"), nb::is_operator());
  type.def("__getitem__", in_python("index"), "key"_a.none());
  // Python would otherwise iterate by indexing.
  type.attr("__iter__") = nb::none();
  // NumPy's scalars then leave `scalar * value` to the Value.
  type.attr("__array_ufunc__") = nb::none();
}

void bind_value(nb::class_<HeldValue>& type) {
  using Self = const HeldValue&;
  type.def_prop_ro("dtype", [](Self self) { return name_of(self.get().dtype()); })
      .def_prop_ro("rank", [](Self self) { return self.get().rank(); })
      .def_prop_ro(
          "extents",
          [](Self self) {
            nb::list extents;
            for (const Extent each : self.get().extents())
              extents.append(to_python(self.hold(each)));
            return nb::tuple(extents);
          },
          "Each is an int, or an Extent if it may change from run to run.")
      .def_prop_ro(
          "shape", [](Self self) { return nb::tuple(nb::cast(self.get().shape())); },
          "The extents as ints. It pins them, so that the program serves no other shape.")
      .def_prop_rw(
          "name", [](Self self) { return self.get().name(); },
          [](Self self, const std::string& name) { self.get().set_name(name); })
      .def_prop_ro("graph", [](Self self) { return self.hold(self.get().graph()); })
      .def_prop_ro(
          "index", [](Self self) { return self.get().index(); },
          "Its position among its producer's results, or among the graph's inputs.")
      .def_prop_ro(
          "producer",
          [](Self self) { return self.hold_if_any(self.get().producer().value_or(Node())); },
          "The node that makes it; None for an input.")
      .def_prop_ro(
          "constant",
          [](Self self) {
            const Tensor tensor = self.get().constant();
            return tensor ? to_numpy(tensor, false) : nb::none();
          },
          "Its read-only array if a Constant makes it, else None.")
      .def_prop_ro(
          "uses",
          [](Self self) {
            std::vector<std::pair<std::optional<HeldNode>, size_t>> uses;
            for (const Use& use : self.get().uses())
              uses.emplace_back(self.hold_if_any(use.node), use.slot);
            return uses;
          },
          "Each reader with its operand's position; or None with an output's position.")
      .def("__neg__", [](Self self) { return self.hold(-self.get()); })
      .def("__repr__", [](Self self) {
        if (self.expired()) return text("<Value, expired>");
        const std::string name = self.get().name();
        return text("<Value ", name, name.empty() ? "" : ": ", self.get().symbolic_type(), '>');
      });
  bind_operators(type);
}

void bind_node(nb::class_<HeldNode>& type) {
  using Self = const HeldNode&;
  bind_labels(type);
  type.def_prop_ro("id", [](Self self) { return self.get().id(); })
      .def_prop_ro("op", [](Self self) { return self.get().op(); })
      .def_prop_ro(
          "op_class",
          [](Self self) { return kClassNames.at(static_cast<size_t>(self.get().op_class()) - 1); })
      .def_prop_ro("attrs", [](Self self) { return to_dict(self.get().attrs()); })
      .def_prop_ro(
          "graph", [](Self self) { return self.hold_if_any(self.get().graph()); },
          "None once the node has been removed.")
      .def_prop_ro(
          "body", [](Self self) { return self.hold_if_any(self.get().body()); },
          "The graph inside a Fused node, else None.")
      .def_prop_ro("inputs", [](Self self) { return self.hold(self.get().inputs()); })
      .def_prop_ro("outputs", [](Self self) { return self.hold(self.get().outputs()); })
      .def_prop_ro(
          "output", [](Self self) { return self.hold(first_result(self.get())); },
          "The first result.")
      .def_prop_ro(
          "sources", [](Self self) { return self.get().sources(); },
          "The names of the model's own nodes that this one came from.")
      .def(
          "add_source", [](Self self, const std::string& source) { self.get().add_source(source); },
          "source"_a, "Add a source to this node, and to those behind it that have none yet.")
      .def(
          "set_input",
          [](Self self, int64_t index, const HeldValue& value) {
            const Node node = self.get();
            node.set_input(checked_index(index, node.input_count(), "operand"), value.get());
          },
          "index"_a, "value"_a, "Replace one operand by a value of the same type.")
      .def("__repr__", [](Self self) {
        if (self.expired()) return text("<Node, expired>");
        const Node node = self.get();
        std::string results;
        for (const Value result : node.outputs()) results += text(' ', result.symbolic_type());
        return text("<Node ", node.op(), '#', node.id(), " ->", results, '>');
      });
}

void bind_building(nb::class_<HeldGraph>& type) {
  using Self = const HeldGraph&;
  type.def("__init__",
           [](HeldGraph* self) { new (self) HeldGraph(hold_owned(OwnedGraph(graph_host()))); })
      .def_static(
          "parse",
          [](std::string_view fwir) {
            OwnedGraph graph(graph_host());
            graph.parse(fwir);
            give_warnings();
            return hold_owned(std::move(graph));
          },
          "text"_a, "Read the text that str() gives.")
      .def(
          "add_input",
          [](Self self, const std::string& name, nb::handle dtype, const nb::sequence& shape) {
            const SymbolicType type{to_dtype(dtype), to_extents(shape, "a shape")};
            return self.hold(self.get().add_input(name, type));
          },
          "name"_a, "dtype"_a, "shape"_a)
      .def(
          "add_symbol",
          [](Self self, const std::string& name, int64_t hint) {
            return to_python(self.hold(self.get().add_symbol(name, hint)));
          },
          "name"_a, "hint"_a,
          "An Extent for an input's shape; or `hint` itself, if that is below 2.")
      .def_prop_ro("guards", [](Self self) { return self.get().guards(); })
      .def("add", add_node,
           "Add a node, and give its result, or a tuple of them. Keywords are its attributes.")
      .def(
          "constant",
          [](Self self, nb::handle data, nb::handle dtype) {
            const auto wanted = dtype.is_none() ? std::nullopt : std::optional(to_dtype(dtype));
            return self.hold(
                self.get().constant(copy_to_tensor(data, wanted, {"the constant", {}})));
          },
          "data"_a, "dtype"_a = nb::none(), "Add a copy of an array, a list or a number.")
      .def("add_output", add_output, "name"_a, "value"_a, "updates"_a = nb::none(),
           "`updates` is the input whose new value this is.")
      .def("copy", [](Self self) { return hold_owned(self.get().clone()); })
      .def("verify", [](Self self) { self.get().verify(); })
      .def(
          "to_text", [](Self self) { return self.get().print_symbolic(); },
          "The text form, with symbols and guards. Unlike str(), it pins nothing.")
      .def("__str__", [](Self self) { return self.get().print(); })
      .def("__repr__", [](Self self) {
        if (self.expired()) return text("<Graph, expired>");
        return text("<Graph with ", self.get().input_count(), " inputs and ",
                    self.get().output_count(), " outputs>");
      });
}

void bind_editing(nb::class_<HeldGraph>& type) {
  using Self = const HeldGraph&;
  bind_labels(type);
  type.def_prop_ro("inputs", [](Self self) { return self.hold(self.get().inputs()); })
      .def_prop_ro("outputs", [](Self self) { return self.hold(self.get().outputs()); })
      .def_prop_ro("output_names",
                   [](Self self) {
                     std::vector<std::string> names(self.get().output_count());
                     for (size_t i = 0; i < names.size(); ++i) names[i] = self.get().output_name(i);
                     return names;
                   })
      .def(
          "nodes",
          [](Self self, std::optional<std::string_view> op) {
            return self.hold(self.get().nodes(op.value_or("")));
          },
          "op"_a = nb::none(), "A snapshot, producers first; with `op`, only those nodes.")
      .def(
          "replace_uses",
          [](Self self, const HeldValue& from, const HeldValue& to) {
            self.get().replace_uses(from.get(), to.get());
          },
          "old"_a, "new"_a, "Redirect every use, outputs included, to a value of the same type.")
      .def(
          "remove_dead", [](Self self) { self.get().remove_dead(); },
          "Remove the nodes that no output depends on.")
      .def(
          "fuse",
          [](Self self, const HeldNodes& nodes) {
            return self.hold(self.get().fuse(get_all(nodes)));
          },
          "nodes"_a, "Replace the nodes by one Fused node. Choose them with Groups.")
      .def(
          "expand",
          [](Self self, const HeldNode& node) { return self.hold(self.get().expand(node.get())); },
          "node"_a, "Replace a Fused node by its body, or an operator by its recipe.");
}

class HeldGroups {
public:
  explicit HeldGroups(const HeldGraph& graph) : graph_(graph), groups_(graph.get()) {}

  template <Nodes (Groups::*List)(Node) const>
  HeldNodes list(const HeldNode& node) {
    return graph_.hold((get().*List)(node.get()));
  }
  std::optional<HeldNode> leader(const HeldNode& node) {
    return graph_.hold_if_any(get().leader(node.get()));
  }
  bool can_merge(const HeldNodes& nodes) { return get().can_merge(get_all(nodes)); }
  bool merge(const HeldNodes& nodes) { return get().merge(get_all(nodes)); }

private:
  Groups& get() {
    graph_.get();
    return groups_;
  }

  HeldGraph graph_;
  Groups groups_;
};

void bind_groups(nb::module_& module) {
  nb::class_<HeldGroups>(
      module, "Groups",
      "A partition of a graph's nodes that stays acyclic. Any member stands for its group.")
      .def(nb::init<const HeldGraph&>(), "graph"_a)
      .def("leader", &HeldGroups::leader, "node"_a, "None for a Constant, which is in no group.")
      .def("members", &HeldGroups::list<&Groups::members>, "node"_a)
      .def("producers", &HeldGroups::list<&Groups::producers>, "node"_a,
           "The leaders of the groups that this one reads.")
      .def("consumers", &HeldGroups::list<&Groups::consumers>, "node"_a,
           "The leaders of the groups that read this one.")
      .def("can_merge", &HeldGroups::can_merge, "nodes"_a)
      .def("merge", &HeldGroups::merge, "nodes"_a,
           "Make them one group; or, if that would make a cycle, return False.");
}

}  // namespace

void bind_graph(nb::module_& module) {
  auto graph =
      handle_class<Graph>(module, "Graph", "Pure values, and the nodes that compute them.");
  auto node = handle_class<Node>(module, "Node", "One use of an operator.");
  auto value = handle_class<Value>(module, "Value", "An input of a graph, or a node's result.");
  bind_value(value);
  bind_node(node);
  bind_building(graph);
  bind_editing(graph);
  bind_groups(module);
}

}  // namespace fusewright::python
