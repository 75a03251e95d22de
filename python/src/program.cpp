// Pipeline and Program.
#include "arrays.hpp"
#include "attrs.hpp"
#include "device.hpp"
#include "handles.hpp"
#include "pipeline.hpp"
#include "plugins.hpp"
#include "warnings.hpp"

namespace fusewright::python {
namespace {

struct Slot {
  std::string name;
  Type type;
};

// A list or a tuple of exactly `count` items, which no other thread can change.
nb::tuple items_of(nb::handle given, size_t count, const char* what) {
  if (!nb::isinstance<nb::sequence>(given) || is_array(given))
    wrong_type("the ", what, " must be a list or a tuple, not ", class_of(given));
  nb::tuple items(given);
  if (items.size() != count)
    fail("the program has ", count, ' ', what, ", but was given ", items.size());
  return items;
}

class PythonProgram {
public:
  explicit PythonProgram(const Program& program) : program_(program) {
    const Graph plan = program.plan();
    for (const Value input : plan.inputs()) inputs_.push_back({input.name(), input.hinted_type()});
    for (size_t i = 0; i < plan.output_count(); ++i)
      outputs_.push_back({plan.output_name(i), plan.output(i).hinted_type()});
  }

  nb::list run(nb::handle inputs, nb::handle outputs) const {
    Arguments arguments = bind(inputs, outputs);
    run_bound(arguments.inputs, arguments.outputs, nullptr);
    nb::list results;
    for (size_t i = 0; i < outputs_.size(); ++i) results.append(arguments.result(i));
    return results;
  }

  // For `run_addresses` at other shapes: a copy whose slots have them, if the guards allow that.
  std::optional<PythonProgram> at_shapes(const std::vector<size_t>& positions,
                                         const std::vector<Shape>& shapes) const {
    PythonProgram other(program_, inputs_, outputs_);
    for (size_t i = 0; i < positions.size(); ++i)
      other.inputs_.at(positions[i]).type.shape = shapes.at(i);
    static std::max_align_t unread;
    Tensors stand_ins;
    stand_ins.reserve(inputs_.size());
    for (const Slot& slot : other.inputs_) stand_ins.push_back(Tensor::wrap(slot.type, &unread));
    const std::optional<std::vector<Type>> types = program_.output_types(stand_ins);
    if (!types) return std::nullopt;
    for (size_t i = 0; i < outputs_.size(); ++i) other.outputs_[i].type = types->at(i);
    return other;
  }

  // The tensors of the latest call are kept, and serve again where the address is the same.
  void run_addresses(nb::handle inputs, nb::handle outputs) {
    Wrapped wrapped = std::move(wrapped_);
    point_at(inputs, inputs_, wrapped.inputs, "inputs");
    point_at(outputs, outputs_, wrapped.outputs, "outputs");
    run_bound(wrapped.inputs, wrapped.outputs, nullptr);
    wrapped_ = std::move(wrapped);
  }

  // Likewise, for addresses on the device.
  void run_addresses_on(const Device& device, uintptr_t stream,
                        const std::vector<uintptr_t>& inputs,
                        const std::vector<uintptr_t>& outputs) const {
    const auto wrapped = [&](const std::vector<uintptr_t>& addresses,
                             const std::vector<Slot>& slots) {
      RunOperands operands(slots.size());
      for (size_t i = 0; i < slots.size(); ++i)
        operands[i] =
            DeviceTensor::wrap(device, slots[i].type, std::bit_cast<void*>(addresses.at(i)));
      return operands;
    };
    RunOperands results = wrapped(outputs, outputs_);
    const RunOperands given = wrapped(inputs, inputs_);
    const WithoutGil unlocked;
    run_on(program_, device, stream_at(stream), given, results);
  }

  nb::list profile(nb::handle inputs) const {
    Arguments arguments = bind(inputs, nb::none());
    const Nodes kernels = program_.plan().nodes("Fused");
    std::vector<double> seconds(kernels.size());
    run_bound(arguments.inputs, arguments.outputs, nullptr);  // The first run touches new memory.
    run_bound(arguments.inputs, arguments.outputs, seconds.data());
    const HeldGraph copy = plan();
    const HeldNodes copied_kernels = copy.hold(copy.get().nodes("Fused"));
    nb::list rows;
    for (size_t i = 0; i < kernels.size(); ++i) {
      nb::dict facts = to_dict(program_.report(kernels[i]));
      facts["seconds"] = seconds[i];
      facts["node"] = HeldNode(copied_kernels[i]);
      rows.append(facts);
    }
    return rows;
  }

  HeldGraph plan() const { return hold_owned(program_.plan().clone()); }
  nb::dict report() const { return to_dict(program_.report()); }

private:
  struct Wrapped {
    Tensors inputs;
    Tensors outputs;
  };

  PythonProgram(Program program, std::vector<Slot> inputs, std::vector<Slot> outputs)
      : program_(std::move(program)), inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}

  Arguments bind(nb::handle inputs, nb::handle outputs) const {
    Arguments arguments(inputs_.size(), outputs_.size());
    const nb::tuple given = items_of(inputs, inputs_.size(), "inputs");
    for (size_t i = 0; i < inputs_.size(); ++i)
      arguments.set_input(i, given[i], inputs_[i].name, inputs_[i].type.dtype);
    if (outputs.is_none()) return arguments;
    const nb::tuple buffers = items_of(outputs, outputs_.size(), "outputs");
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (!buffers[i].is_none()) arguments.set_output(i, buffers[i], outputs_[i].name);
    }
    return arguments;
  }

  static void point_at(nb::handle addresses, const std::vector<Slot>& slots, Tensors& tensors,
                       const char* what) {
    const nb::object list = checked(PySequence_Fast(addresses.ptr(), "expected addresses"));
    const Py_ssize_t count = PySequence_Fast_GET_SIZE(list.ptr());
    if (count != std::ssize(slots))
      fail("the program has ", slots.size(), ' ', what, ", but was given ", count);
    tensors.resize(slots.size());
    for (size_t i = 0; i < slots.size(); ++i) {
      void* address = PyLong_AsVoidPtr(PySequence_Fast_ITEMS(list.ptr())[i]);
      if (address == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
      if (!tensors[i] || tensors[i].data() != address)
        tensors[i] = Tensor::wrap(slots[i].type, address);
    }
  }

  void run_bound(const Tensors& inputs, Tensors& outputs, double* seconds) const {
    const WithoutGil unlocked;
    program_.run(inputs, outputs, seconds);
  }

  Program program_;
  std::vector<Slot> inputs_;
  std::vector<Slot> outputs_;
  Wrapped wrapped_;
};

// Lets Ctrl-C stop a compilation between two passes.
class Interrupts : public Observer {
public:
  void before_pass(std::string_view /*pass*/, Graph /*graph*/) override {
    detail::check(call_python([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }));
  }
};

// Both work on a copy, since another thread may edit the graph while the GIL is released.
PythonProgram compile(const HostedPipeline& self, const HeldGraph& graph, bool symbolic) {
  const OwnedGraph copy = graph.get().clone();
  Interrupts interrupts;
  return PythonProgram(compiler_work([&] {
    return symbolic ? Program::symbolic(self.pipeline, copy, &interrupts)
                    : Program(self.pipeline, copy, &interrupts);
  }));
}

HeldGraph apply_passes(const HostedPipeline& self, const HeldGraph& graph) {
  OwnedGraph copy = graph.get().clone();
  Interrupts interrupts;
  return compiler_work([&] {
    self.pipeline.run(copy, &interrupts);
    return hold_owned(std::move(copy));
  });
}

void load_pipeline(HostedPipeline* self, const std::string& source, bool is_text,
                   const std::vector<std::pair<std::string, std::string>>& options,
                   const std::vector<std::string>& disabled) {
  const Host host = new_host();
  const Pipeline pipeline = compiler_work([&] {
    Pipeline loaded = is_text ? Pipeline::parse(host, source) : Pipeline(host, source);
    for (const auto& [key, value] : options) loaded.set(key, value);
    for (const std::string& pass : disabled) loaded.disable(pass);
    return loaded;
  });
  new (self) HostedPipeline{host, pipeline};
}

}  // namespace

void bind_program(nb::module_& module) {
  nb::class_<PythonProgram>(module, "Program", "A graph, compiled. Any thread may run it.")
      .def("run", &PythonProgram::run, "inputs"_a, "outputs"_a = nb::none(),
           "Run on arrays, by position. An entry of `outputs` is a buffer to fill, or None.")
      .def("_run_addresses", &PythonProgram::run_addresses, "input_addresses"_a,
           "output_addresses"_a)
      .def("_run_addresses_on", &PythonProgram::run_addresses_on)
      .def("_at_shapes", &PythonProgram::at_shapes, "positions"_a, "shapes"_a)
      .def("profile", &PythonProgram::profile, "inputs"_a,
           "Run, and give each kernel's `seconds`, its Fused `node` and the backend's facts.")
      .def("report", &PythonProgram::report,
           "The backend's facts about the whole, with `kernels`, the launches of a run.")
      .def_prop_ro("plan", &PythonProgram::plan,
                   "A copy of what runs: Constants, Reshapes and a Fused node for each kernel.");

  nb::class_<HostedPipeline>(module, "Pipeline")
      .def("__init__", load_pipeline)
      .def("compile", compile, "graph"_a, nb::kw_only(), "symbolic"_a = false,
           "Run the passes on a copy, and compile the result. Unless `symbolic`, it pins every "
           "extent.")
      .def("apply", apply_passes, "graph"_a, "Run the passes on a copy, and give that.")
      .def("__str__", [](const HostedPipeline& self) { return self.pipeline.print(); });
}

}  // namespace fusewright::python
