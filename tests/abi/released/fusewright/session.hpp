// The one header that a program which embeds the compiler needs. c/session.h has the contracts.
//
//   const fusewright::Host host;
//   const fusewright::Session session({host, "cpu"}, {host, "model.onnx"});
//   const std::vector<fusewright::Tensor> outputs = session.run({input});
//
// Copies of a Host, Model, Pipeline, Program or Session refer to the same object.
#pragma once

#include <fusewright/c/session.h>

#include <fusewright/format.hpp>
#include <type_traits>

namespace fusewright {

using Tensors = std::vector<Tensor>;

namespace detail {

template <class Handle, void (*Free)(Handle*)>
class Shared {
public:
  Handle* handle() const { return handle_.get(); }

protected:
  // Calls a C function whose last parameter receives the new object.
  template <class Make, class... Arguments>
  void create(Make make, Arguments... arguments) {
    Handle* made = nullptr;
    check(make(arguments..., &made));
    handle_.reset(made, Free);
  }

private:
  std::shared_ptr<Handle> handle_;
};

// A Tensor is nothing but its handle, so a run can pass a list of them without allocating.
static_assert(sizeof(Tensor) == sizeof(fw_tensor*) && std::is_standard_layout_v<Tensor>);
inline fw_tensor** as_handles(const Tensors& tensors) {
  return reinterpret_cast<fw_tensor**>(const_cast<Tensor*>(tensors.data()));
}

inline Port port_from_c(const fw_port& from) {
  Port port{.name = from.name, .optional = from.optional};
  if (from.dtype != 0) port.dtype = static_cast<DType>(from.dtype);
  if (from.rank < 0) return port;
  port.shape.emplace(from.dims, from.dims + from.rank);
  for (int64_t axis = 0; axis < from.rank; ++axis)
    port.dim_names.emplace_back(from.dim_names != nullptr ? from.dim_names[axis] : "");
  return port;
}

}  // namespace detail

// Something that a plugin registered.
struct Entry {
  std::string kind;
  std::string name;
  std::string summary;
  std::string library;
  Attrs defaults{};          // Of each option.
  Attrs option_summaries{};  // Likewise.
  Attrs details{};
};

class Host : public detail::Shared<fw_host, fw_host_free> {
public:
  Host() { create(fw_host_new); }

  void add_path(const std::string& path) const {
    detail::check(fw_host_add_path(handle(), path.c_str()));
  }
  // `entry` is called once, with a Registry.
  template <class Function>
  void add_plugin(const std::string& name, Function entry) const {
    const auto call = [](void* self, fw_registry* registry) {
      return detail::guarded([&] {
        detail::check(fw_registry_require(registry, FW_API_VERSION));
        (*static_cast<Function*>(self))(Registry(registry));
      });
    };
    detail::check(fw_host_add_plugin(handle(), name.c_str(), call, static_cast<void*>(&entry)));
  }

  // Appends the entries of one library, or of all. Even if it throws, `list` has the sound ones.
  void entries(std::vector<Entry>& list, const std::string& library = {}) const {
    const auto sink = [](void* self, const fw_entry* from) {
      Entry entry{from->kind, from->name, from->summary, from->library};
      entry.details = AttrsView(from->details);
      for (const fw_option& option : std::span(from->options, from->option_count)) {
        entry.defaults.set(option.default_value);
        entry.option_summaries.set(option.default_value.name, option.summary);
      }
      static_cast<std::vector<Entry>*>(self)->push_back(entry);
    };
    const char* path = library.empty() ? nullptr : library.c_str();
    detail::check(fw_host_entries(handle(), path, sink, &list));
  }

  Tensor read_tensor(const std::string& path) const {
    fw_tensor* tensor = nullptr;
    detail::check(fw_host_read_tensor(handle(), path.c_str(), &tensor));
    return Tensor::adopt(tensor);
  }
};

class Model : public detail::Shared<fw_model, fw_model_free> {
public:
  Model(const Host& host, const std::string& path, const std::string& format = {}) {
    create(fw_model_open, host.handle(), path.c_str(), format.empty() ? nullptr : format.c_str());
  }
  explicit Model(Graph graph) { create(fw_model_from_graph, graph.handle()); }

  std::vector<Port> inputs() const { return ports<false>(); }
  std::vector<Port> outputs() const { return ports<true>(); }

  // One type for each input port. `values` matter only where an input decides a shape.
  OwnedGraph build(const std::vector<std::optional<Type>>& types, Tensors values = {}) const {
    std::vector<fw_type> given;
    given.reserve(types.size());
    for (const std::optional<Type>& type : types) given.push_back(type ? type->c() : fw_type{});
    values.resize(types.size());
    fw_graph* graph = nullptr;
    detail::check(
        fw_model_build(handle(), given.data(), detail::as_handles(values), given.size(), &graph));
    return OwnedGraph(graph);
  }

private:
  template <bool Outputs>
  std::vector<Port> ports() const {
    std::vector<Port> list;
    const auto sink = [](void* self, bool is_output, const fw_port* port) {
      if (is_output == Outputs)
        static_cast<std::vector<Port>*>(self)->push_back(detail::port_from_c(*port));
    };
    fw_model_ports(handle(), sink, &list);
    return list;
  }
};

// Watches a compilation. An exception stops it.
class Observer {
public:
  virtual ~Observer() = default;
  virtual void before_pass(std::string_view /*pass*/, Graph /*graph*/) {}
  virtual void after_pass(std::string_view /*pass*/, Graph /*graph*/, bool /*changed*/,
                          double /*seconds*/) {}
  virtual void remark(std::string_view /*pass*/, Node /*node*/, const Decision& /*decision*/) {}
};

namespace detail {

inline fw_observer c_observer(Observer* observer) {
  fw_observer to{};
  to.size = sizeof(fw_observer);
  if (observer == nullptr) return to;
  to.self = observer;
  to.before_pass = [](void* self, const char* pass, fw_graph* graph) {
    return guarded([&] { static_cast<Observer*>(self)->before_pass(pass, Graph(graph)); });
  };
  to.after_pass = [](void* self, const char* pass, fw_graph* graph, bool changed, double seconds) {
    return guarded(
        [&] { static_cast<Observer*>(self)->after_pass(pass, Graph(graph), changed, seconds); });
  };
  to.remark = [](void* self, const char* pass, const fw_node* node, bool applied, const char* why) {
    return guarded([&] {
      static_cast<Observer*>(self)->remark(pass, Node(const_cast<fw_node*>(node)), {applied, why});
    });
  };
  return to;
}

}  // namespace detail

class Pipeline : public detail::Shared<fw_pipeline, fw_pipeline_free> {
public:
  // An installed pipeline, such as "cpu", or a file.
  Pipeline(const Host& host, const std::string& source) {
    create(fw_pipeline_load, host.handle(), source.c_str());
  }
  static Pipeline parse(const Host& host, std::string_view yaml,
                        const std::string& origin = "<text>") {
    Pipeline pipeline;
    pipeline.create(fw_pipeline_parse, host.handle(), yaml.data(), yaml.size(), origin.c_str());
    return pipeline;
  }

  void set(const std::string& key, const std::string& value) const {
    detail::check(fw_pipeline_set(handle(), key.c_str(), value.c_str()));
  }
  void disable(const std::string& pass) const {
    detail::check(fw_pipeline_disable(handle(), pass.c_str()));
  }
  std::string print() const {
    std::string yaml;
    detail::check(fw_pipeline_print(handle(), detail::append_text, &yaml));
    return yaml;
  }

  void run(Graph graph, Observer* observer = nullptr) const {
    const fw_observer watching = detail::c_observer(observer);
    detail::check(fw_pipeline_run(handle(), graph.handle(), &watching));
  }
  void write(Graph graph, const std::string& path) const {
    detail::check(fw_pipeline_write(handle(), graph.handle(), path.c_str()));
  }

private:
  Pipeline() = default;
};

class Program : public detail::Shared<fw_program, fw_program_free> {
public:
  Program(const Pipeline& pipeline, Graph graph, Observer* observer = nullptr) {
    const fw_observer watching = detail::c_observer(observer);
    create(fw_program_new, pipeline.handle(), graph.handle(), &watching);
  }

  Graph plan() const { return Graph(fw_program_plan(handle())); }
  // About one Fused node of the plan, or about the whole.
  Attrs report(Node kernel = {}) const {
    Attrs facts;
    detail::check(fw_program_report(handle(), kernel.handle(), facts.handle()));
    return facts;
  }

  // Writes into `outputs`, first making those that are missing.
  void run(const Tensors& inputs, Tensors& outputs, double* seconds = nullptr) const {
    if (outputs.empty()) outputs.resize(plan().output_count());
    detail::check(fw_program_run(handle(), detail::as_handles(inputs), inputs.size(),
                                 detail::as_handles(outputs), outputs.size(), seconds));
  }
  Tensors run(const Tensors& inputs) const {
    Tensors outputs;
    run(inputs, outputs);
    return outputs;
  }

private:
  friend class Session;
  Program() = default;
};

class Session : public detail::Shared<fw_session, fw_session_free> {
public:
  Session(const Pipeline& pipeline, const Model& model, size_t capacity = 0)
      : output_count_(model.outputs().size()) {
    create(fw_session_new, pipeline.handle(), model.handle(), capacity);
  }

  Program program(const Tensors& inputs) const {
    Program program;
    program.create(fw_session_program, handle(), detail::as_handles(inputs), inputs.size());
    return program;
  }

  // Writes into `outputs`, first making those that are missing.
  void run(const Tensors& inputs, Tensors& outputs) const {
    if (outputs.empty()) outputs.resize(output_count_);
    detail::check(fw_session_run(handle(), detail::as_handles(inputs), inputs.size(),
                                 detail::as_handles(outputs), outputs.size()));
  }
  Tensors run(const Tensors& inputs) const {
    Tensors outputs;
    run(inputs, outputs);
    return outputs;
  }

private:
  size_t output_count_;
};

}  // namespace fusewright
