// Passes and recipes that are Python functions.
#include "plugins.hpp"

#include <map>

#include "attrs.hpp"
#include "handles.hpp"

namespace fusewright::python {
namespace {

using HeldContext = Held<PassContext>;
using Names = std::vector<std::string>;

struct PythonPass {
  std::string name;
  std::string summary;
  Attrs defaults;
  Attrs option_summaries;
  Names needs;
  Names after;
  std::string order_reason;
};

// A function is kept for good, even when its name is taken over: older hosts still call it.
struct Registered {
  std::map<std::string, std::function<void(fw_registry*)>> definitions;
  Names paths;
  std::optional<Host> graph_host;
};

Registered& registered() {
  static auto* const all = new Registered;
  return *all;
}

Host host_with(const Registered& all) {
  Host host;
  for (const std::string& path : all.paths) host.add_path(path);
  host.add_plugin("Python", [&](const Registry& registry) {
    for (const auto& [key, define] : all.definitions) define(registry.handle());
  });
  return host;
}

// Keeps the change only if a host accepts it.
void change_registered(const std::function<void(Registered&)>& change) {
  Registered changed = registered();
  change(changed);
  changed.graph_host = host_with(changed);
  registered() = std::move(changed);
}

// Lends a graph of the compiler's to Python, for one call.
class Loan {
public:
  explicit Loan(fw_graph* borrowed) : graph_(borrowed) {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { lease_->expired = true; }

  HeldGraph graph() const { return {lease_, graph_}; }

private:
  std::shared_ptr<Lease> lease_ = std::make_shared<Lease>();
  Graph graph_;
};

fw_error* run_pass(void* function, fw_graph* graph, fw_pass_context* context) {
  return call_python([&] {
    const Loan loan(graph);
    nb::handle(static_cast<PyObject*>(function))(loan.graph(),
                                                 loan.graph().hold(PassContext(context)));
  });
}

fw_error* run_recipe(void* function, fw_graph* graph, fw_value* const* operands, size_t count,
                     const fw_attrs* attrs, fw_value_sink sink, void* sink_self) {
  return call_python([&] {
    const Loan loan(graph);
    const nb::object results = nb::handle(static_cast<PyObject*>(function))(
        loan.graph(), loan.graph().hold(Values(operands, operands + count)),
        to_dict(AttrsView(attrs)));
    for (const nb::handle result : results)
      sink(sink_self, nb::cast<const HeldValue&>(result).get().handle());
  });
}

std::vector<const char*> c_names(const Names& names) {
  std::vector<const char*> list;
  list.reserve(names.size() + 1);
  for (const std::string& name : names) list.push_back(name.c_str());
  return detail::null_ended(std::move(list));
}

void define_pass(fw_registry* registry, const PythonPass& pass, PyObject* function) {
  std::vector<fw_option> options;
  for (size_t i = 0; i < pass.defaults.size(); ++i) {
    const fw_attr summary = fw_attrs_find(pass.option_summaries.handle(), pass.defaults.at(i).name);
    options.push_back({pass.defaults.at(i), static_cast<const char*>(summary.data)});
  }
  const std::vector<const char*> needs = c_names(pass.needs);
  const std::vector<const char*> after = c_names(pass.after);
  auto def = detail::named<fw_pass_def>(pass.name, pass.summary);
  def.options = options.data();
  def.option_count = options.size();
  def.needs = needs.data();
  def.after = after.data();
  def.order_reason = pass.order_reason.c_str();
  def.run = run_pass;
  def.self = function;
  detail::check(fw_registry_add_pass(registry, &def));
}

// An option is (name, default, item type, summary): an empty list does not say what it would hold.
void add_option(PythonPass& pass, const nb::tuple& option) {
  const auto name = nb::cast<std::string>(option[0]);
  const auto item_type = nb::cast<std::string>(option[2]);
  const char* key = name.c_str();
  set_attr(pass.defaults, name, option[1]);
  if (item_type == "str") pass.defaults.set(key, pass.defaults.get_strings(key));
  if (item_type == "float") pass.defaults.set(key, pass.defaults.get_floats(key));
  pass.option_summaries.set(key, nb::cast<std::string>(option[3]));
}

void add_pass(const std::string& name, const std::string& summary, nb::callable function,
              const std::vector<nb::tuple>& options, const Names& needs, const Names& after,
              const std::string& order_reason) {
  PythonPass pass{name, summary, {}, {}, needs, after, order_reason};
  for (const nb::tuple& option : options) add_option(pass, option);
  change_registered([&](Registered& all) {
    all.definitions["pass " + name] = [pass, kept = function.ptr()](fw_registry* registry) {
      define_pass(registry, pass, kept);
    };
  });
  function.release();
}

void add_recipe(const std::string& name, const std::string& summary, nb::callable function) {
  change_registered([&](Registered& all) {
    all.definitions["operator " + name] = [=, kept = function.ptr()](fw_registry* registry) {
      auto def = detail::named<fw_operator_def>(name, summary);
      def.recipe = run_recipe;
      def.self = kept;
      detail::check(fw_registry_add_operator(registry, &def));
    };
  });
  function.release();
}

void add_plugin_path(const std::filesystem::path& path) {
  const std::string absolute = std::filesystem::absolute(path);
  if (std::ranges::count(registered().paths, absolute) > 0) return;
  change_registered([&](Registered& all) { all.paths.push_back(absolute); });
}

// A backend may expand Python's recipes on threads of its own, so they need the GIL free.
Price price_of(const HeldContext& self, const HeldNodes& held) {
  const PassContext context = self.get();
  const Nodes nodes = get_all(held);
  if (nodes.empty()) fail("a kernel needs at least one node");
  const WithoutGil unlocked;
  return context.price(nodes);
}

void bind_costs(nb::module_& module) {
  nb::class_<Target>(module, "Target", "What the backend tells passes about its hardware.")
      .def_ro("cores", &Target::cores)
      .def_ro("vector_bytes", &Target::vector_bytes)
      .def_ro("on_chip_bytes", &Target::on_chip_bytes)
      .def_ro("bytes_per_second", &Target::bytes_per_second)
      .def_ro("launch_seconds", &Target::launch_seconds)
      .def_ro("atomics", &Target::atomics)
      .def_ro("grid_barrier", &Target::grid_barrier);
  nb::class_<Price>(module, "Price", "What a kernel would cost, or why it is impossible.")
      .def_prop_ro("possible", [](const Price& self) { return self.possible.allowed; })
      .def_prop_ro("reason", [](const Price& self) { return self.possible.reason; })
      .def_ro("seconds", &Price::seconds)
      .def_ro("global_bytes", &Price::global_bytes)
      .def_ro("on_chip_bytes", &Price::on_chip_bytes)
      .def_ro("accumulates", &Price::accumulates)
      .def_ro("barrier", &Price::barrier);
}

}  // namespace

Host new_host() { return host_with(registered()); }

fw_host* graph_host() {
  std::optional<Host>& host = registered().graph_host;
  if (!host) host = new_host();
  return host->handle();
}

void bind_plugins(nb::module_& module) {
  using Self = const HeldContext&;
  bind_costs(module);
  nb::class_<HeldContext>(module, "PassContext", "What a pass may ask of the pipeline.")
      .def_prop_ro("options", [](Self self) { return to_dict(self.get().options()); })
      .def_prop_ro(
          "settings", [](Self self) { return to_dict(self.get().settings()); },
          "`fast_math`, `deterministic`, and `directory`, the base of relative paths.")
      .def_prop_ro("target", [](Self self) { return self.get().target(); })
      .def("price", price_of, "nodes"_a, "Price the kernel that Graph.fuse would make of them.")
      .def(
          "remark",
          [](Self self, const std::optional<HeldNode>& node, bool applied,
             const std::string& reason) {
            self.get().remark(node ? node->get() : Node(), {applied, reason});
          },
          "node"_a.none(), "applied"_a, "reason"_a,
          "Record a change that was made or refused, for explain() and --remarks.");
  module.def("add_pass", add_pass);
  module.def("add_recipe", add_recipe);
  module.def("add_plugin_path", add_plugin_path, "path"_a,
             "Look for compiled plugins in another folder, or load one library.");
}

}  // namespace fusewright::python
