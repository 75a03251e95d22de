// The native half of Session: everything that a run does.
#include <deque>
#include <fusewright/saved.hpp>

#include "arrays.hpp"
#include "cancellation.hpp"
#include "cli/explain/explanation.hpp"
#include "common/spelling.hpp"
#include "device.hpp"
#include "handles.hpp"
#include "pipeline.hpp"
#include "warnings.hpp"

namespace fusewright::python {
namespace {

// The inputs or the outputs of a model, found by name.
class Ports {
public:
  Ports(std::vector<Port> ports, const char* kind) : list(std::move(ports)), kind_(kind) {
    for (size_t i = list.size(); i-- > 0;) positions_[list[i].name.c_str()] = i;
  }

  size_t position(nb::handle name) const {
    if (PyObject* found = PyDict_GetItemWithError(positions_.ptr(), name.ptr()))
      return PyLong_AsSize_t(found);
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    core::Names known;
    for (const Port& port : list) known.push_back(port.name);
    const std::string given = str_of(name);
    fail("the model has no ", kind_, " '", given, "'", core::suggestion(given, known));
  }

  // Each as (name, element type, extents, names of the extents, whether it is optional).
  nb::list describe() const {
    nb::list rows;
    for (const Port& port : list) {
      const nb::object dtype = port.dtype ? nb::cast(name_of(*port.dtype)) : nb::none();
      rows.append(nb::make_tuple(port.name, dtype, port.shape, port.dim_names, port.optional));
    }
    return rows;
  }

  const std::vector<Port> list;

private:
  const char* kind_;
  nb::dict positions_;
};

template <class Visit>
void for_each_item(nb::handle mapping, const char* what, Visit visit) {
  const bool is_dict = nb::isinstance<nb::dict>(mapping);
  if (!is_dict && !nb::hasattr(mapping, "keys"))
    wrong_type(what, " must map names to arrays, but is a ", class_of(mapping));
  const nb::object items = is_dict ? nb::borrow(mapping)
                                   : nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(mapping);
  for (const auto [name, array] : nb::borrow<nb::dict>(items)) visit(name, array);
}

// A report's table has symbols, so this says at which sizes its times were taken.
std::string free_input_types(Graph graph) {
  constexpr size_t kListed = 6;
  std::string lines;
  size_t count = 0;
  for (const Value input : graph.inputs()) {
    if (all_numbers(input.extents()) || ++count > kListed) continue;
    lines += text("  ", core::printable(input.name()), ": ", input.symbolic_type(), " as ",
                  input.hinted_type(), '\n');
  }
  if (count > kListed) lines += text("  and ", count - kListed, " more\n");
  return count == 0 ? "" : "\nTimed with:\n" + lines;
}

// Marks a session as running on this thread. A pass that ran it again would wait for itself.
class Running {
public:
  explicit Running(const void* session) : session_(session), outer_(innermost_) {
    for (const Running* run = outer_; run != nullptr; run = run->outer_) {
      if (run->session_ == session)
        fail("a pass or a recipe cannot run the session that it is compiling for");
    }
    innermost_ = this;
  }
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() { innermost_ = outer_; }

private:
  static inline thread_local const Running* innermost_ = nullptr;
  const void* session_;
  const Running* outer_;
};

class PythonSession {
public:
  PythonSession(const HostedPipeline& pipeline, const Model& model, std::string path,
                std::string title, size_t capacity)
      : pipeline_(pipeline.pipeline),
        model_(model),
        session_(pipeline_, model, capacity),
        inputs_(model.inputs(), "input"),
        outputs_(model.outputs(), "output"),
        path_(std::move(path)),
        title_(std::move(title)) {}

  nb::list run(nb::handle output_names, nb::handle feeds, nb::handle run_options,
               nb::handle buffers) {
    const std::vector<size_t> wanted = positions_of(output_names);
    Arguments arguments = bind(feeds);
    set_outputs(arguments, buffers);
    run_unlocked(run_options, arguments.inputs, arguments.outputs);
    latest_inputs_ = std::move(arguments.inputs);
    return results_of(arguments, wanted);
  }

  nb::list run_on_device(nb::handle output_names, nb::handle feeds, nb::handle run_options,
                         nb::handle buffers, uintptr_t stream) {
    const std::vector<size_t> wanted = positions_of(output_names);
    DeviceArguments arguments(device(), stream, inputs_.list.size(), outputs_.list.size());
    set_inputs(arguments, feeds);
    set_outputs(arguments, buffers);
    run_unlocked(run_options, *device_, stream_at(stream), arguments.inputs, arguments.outputs);
    return results_of(arguments, wanted);
  }

  const Device& device() { return device_ ? *device_ : device_.emplace(pipeline_); }

  std::pair<std::string, std::string> explain(nb::handle feeds) const {
    const Arguments given = feeds.is_none() ? Arguments(0, 0) : bind(feeds);
    const Types types = types_of(feeds.is_none() ? latest_inputs_ : given.inputs);
    try {
      const Running running(this);
      const cli::Report report = compiler_work([&] {
        const OwnedGraph graph = model_.build_symbolic(types, given.inputs);
        Tensors inputs;
        for (const Value input : given.inputs.empty() ? Values() : graph.inputs()) {
          const auto port = std::ranges::find(inputs_.list, input.name(), &Port::name);
          inputs.push_back(given.inputs.at(port - inputs_.list.begin()));
        }
        const std::string sizes = free_input_types(graph);
        cli::Report made = cli::explain_graph(title_, pipeline_, graph, inputs);
        made.text += sizes;
        return made;
      });
      return {report.text, report.html};
    } catch (const Error& error) {
      throw retitled(error, path_, title_);
    }
  }

  size_t save(const std::filesystem::path& path, const std::vector<std::string>& variants,
              const nb::list& examples) const {
    SaveOptions options{variants};
    std::deque<Arguments> borrowed;
    for (const nb::handle feeds : examples)
      options.examples.push_back(borrowed.emplace_back(bind(feeds)).inputs);
    try {
      const Running running(this);
      return compiler_work([&] { return fusewright::save(session_, path, options); });
    } catch (const Error& error) {
      throw retitled(error, path_, title_);
    }
  }

  bool is_saved() const { return fusewright::is_saved(model_); }
  const Session& session() const { return session_; }
  nb::list inputs() const { return inputs_.describe(); }
  nb::list outputs() const { return outputs_.describe(); }

  // The file that was opened may be a private copy, whose path would mean nothing to the user.
  static Error retitled(const Error& error, const std::string& path, const std::string& title) {
    std::string message = error.what();
    for (size_t at = 0; !path.empty() && (at = message.find(path, at)) != message.npos;
         at += title.size())
      message.replace(at, path.size(), title);
    return {error.kind(), message};
  }

private:
  using Types = std::vector<std::optional<Type>>;

  // With no tensors, the ports' own types, where a free extent is 1.
  Types types_of(const Tensors& tensors) const {
    Types types(inputs_.list.size());
    for (size_t i = 0; i < types.size(); ++i) {
      const Port& port = inputs_.list[i];
      if (!tensors.empty()) {
        if (tensors[i]) types[i] = tensors[i].type();
      } else if (!port.optional && port.dtype && port.shape) {
        types[i] = Type{*port.dtype, *port.shape};
        std::ranges::replace(types[i]->shape, -1, 1);
      }
    }
    return types;
  }

  std::vector<size_t> positions_of(nb::handle output_names) const {
    std::vector<size_t> positions;
    if (output_names.is_none()) return positions;
    if (nb::isinstance<nb::str>(output_names) || nb::isinstance<nb::dict>(output_names))
      wrong_type("`output_names` must be a list of names or None, not ", class_of(output_names));
    for (const nb::handle name : output_names) positions.push_back(outputs_.position(name));
    return positions;
  }

  Arguments bind(nb::handle feeds) const {
    Arguments arguments(inputs_.list.size(), outputs_.list.size());
    set_inputs(arguments, feeds);
    return arguments;
  }

  void set_inputs(auto& arguments, nb::handle feeds) const {
    for_each_item(feeds, "the feeds", [&](nb::handle name, nb::handle array) {
      const size_t port = inputs_.position(name);
      if (!array.is_none())
        arguments.set_input(port, array, inputs_.list[port].name, inputs_.list[port].dtype);
    });
  }

  void set_outputs(auto& arguments, nb::handle buffers) const {
    if (buffers.is_none()) return;
    for_each_item(buffers, "`outputs`", [&](nb::handle name, nb::handle array) {
      const size_t port = outputs_.position(name);
      arguments.set_output(port, array, outputs_.list[port].name);
    });
  }

  void run_unlocked(nb::handle run_options, auto&&... operands) {
    try {
      const Running running(this);
      Cancellation cancellation(run_options);
      const WithoutGil unlocked;
      cancellation.run(session_, operands...);
    } catch (const Error& error) {
      throw retitled(error, path_, title_);
    }
    give_warnings();
  }

  nb::list results_of(auto& arguments, const std::vector<size_t>& wanted) const {
    nb::list results;
    const size_t count = wanted.empty() ? outputs_.list.size() : wanted.size();
    for (size_t i = 0; i < count; ++i)
      results.append(arguments.result(wanted.empty() ? i : wanted[i]));
    return results;
  }

  Pipeline pipeline_;
  Model model_;
  Session session_;
  std::optional<Device> device_;
  Ports inputs_;
  Ports outputs_;
  std::string path_;
  std::string title_;
  Tensors latest_inputs_;  // For their types only: their memory was borrowed.
};

void open_file(PythonSession* self, const HostedPipeline& pipeline,
               const std::filesystem::path& path, const std::string& format,
               const std::string& title, size_t capacity) {
  try {
    const Model model = compiler_work([&] { return Model(pipeline.host, path, format); });
    new (self) PythonSession(pipeline, model, path, title, capacity);
  } catch (const Error& error) {
    throw PythonSession::retitled(error, path, title);
  }
}

void open_graph(PythonSession* self, const HostedPipeline& pipeline, const HeldGraph& graph,
                size_t capacity) {
  new (self) PythonSession(pipeline, Model(graph.get()), "", "graph", capacity);
}

}  // namespace

void bind_session(nb::module_& module) {
  nb::class_<PythonSession> type(module, "Session");
  type.def("__init__", open_file)
      .def("__init__", open_graph)
      .def("_explain", &PythonSession::explain, "feeds"_a.none())
      .def_prop_ro(
          "compilations", [](const PythonSession& self) { return self.session().compilations(); },
          "How many programs it has compiled, those that it has dropped included.")
      .def_prop_ro(
          "cache_hits", [](const PythonSession& self) { return cache_hits(self.session()); },
          "How many of those were read from the cache, rather than compiled anew.")
      .def("_save", &PythonSession::save, "path"_a, "variants"_a, "examples"_a)
      .def("_is_saved", &PythonSession::is_saved)
      .def(
          "guards", [](const PythonSession& self) { return self.session().guards(); },
          "For each program that it keeps, the conditions on the extents that it serves.")
      .def(
          "shrink", [](const PythonSession& self) { self.session().shrink(); },
          "Free the working memory that no run is using. It comes back when needed.")
      .def("run_on_device", &PythonSession::run_on_device, "output_names"_a.none(), "feeds"_a,
           "run_options"_a = nb::none(), nb::kw_only(), "outputs"_a = nb::none(), "stream"_a = 0,
           "Like `run`, but tensors may be on the device, and new results stay there. It need not "
           "wait.")
      .def_prop_ro("device", &PythonSession::device,
                   "That of its pipeline. It raises if there is none.")
      .def("_inputs", &PythonSession::inputs)
      .def("_outputs", &PythonSession::outputs);
  // The second spelling is ONNX Runtime's.
  for (const char* feeds : {"feeds", "input_feed"}) {
    type.def("run", &PythonSession::run, "output_names"_a.none(), nb::arg(feeds),
             "run_options"_a = nb::none(), nb::kw_only(), "outputs"_a = nb::none(),
             "Give the outputs of those names, or all for None. `outputs` maps names to buffers.");
  }
}

}  // namespace fusewright::python
