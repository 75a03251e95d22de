#include "runtime/model.hpp"

#include <fusewright/session.hpp>

#include "common/files.hpp"
#include "common/ports.hpp"

namespace fusewright::core {
namespace {

Port fixed_port(const std::string& name, Value value) {
  return {.name = name, .dtype = value.dtype(), .shape = value.shape()};
}

void check_input(const Port& port, fw_type given) {
  if (given.dtype == 0) {
    if (!port.optional) fail("input '", port.name, "' is missing: expected ", describe(port));
    return;
  }
  const Type type = Type::from_c(given);
  bool fits = !port.shape || port.shape->size() == given.rank;
  for (size_t axis = 0; fits && port.shape && axis < given.rank; ++axis)
    fits = (*port.shape)[axis] < 0 || (*port.shape)[axis] == given.dims[axis];
  const bool same_dtype = !port.dtype || *port.dtype == type.dtype;
  if (!fits || !same_dtype)
    fail("input '", port.name, "' has the wrong ", same_dtype ? "shape" : "type", ": expected ",
         describe(port), ", given ", type);
}

// Names the file in a format's error, unless the format has.
void check_format(fw_error* error, const Definition& format, const std::string& path) {
  try {
    check_plugin(error, format);
  } catch (const Error& cause) {
    if (std::string_view(cause.what()).find(path) != std::string_view::npos) throw;
    throw Error(cause.kind(), text(path, ": ", cause.what()));
  }
}

}  // namespace

OpenModel::OpenModel(fw_host* host, const std::string& path, const char* format_name)
    : host_(share(host)), path_(path) {
  require_file(path, "model");
  format_ = format_name != nullptr ? &host->find(Kind::Format, format_name)
                                   : &host->format_for(Kind::ModelExtension, path);
  const fw_format_def& format = format_->format;
  if (format.open == nullptr) fail(format_->title(), " cannot read models");
  const auto add_port = [](void* self, bool is_output, const fw_port* port) {
    auto* model = static_cast<OpenModel*>(self);
    (is_output ? model->outputs_ : model->inputs_).push_back(detail::port_from_c(*port));
  };
  void* reader = nullptr;
  check_format(format.open(format.self, host, path.c_str(), add_port, this, &reader), *format_,
               path);
  reader_.reset(reader, format.close);
}

OpenModel::OpenModel(Graph graph) : host_(share(graph.host())), fixed_(graph.clone()) {
  for (const Value input : graph.inputs()) inputs_.push_back(fixed_port(input.name(), input));
  for (size_t i = 0; i < graph.output_count(); ++i)
    outputs_.push_back(fixed_port(graph.output_name(i), graph.output(i)));
}

OwnedGraph OpenModel::build(fw_request& request) const {
  if (request.types.size() != inputs_.size())
    fail("the model has ", inputs_.size(), " inputs, but was given ", request.types.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    check_input(inputs_[i], request.types[i]);
    const Tensor value(request.values.empty() ? nullptr : request.values[i]);
    if (value && value.type() != Type::from_c(request.types[i]))
      fail("the value of input '", inputs_[i].name, "' does not have the type given for it");
  }
  request.ports = &inputs_;
  request.values_read.assign(inputs_.size(), Tensor());
  if (fixed_) return fixed_.clone();

  OwnedGraph graph(host_.get());
  check_format(format_->format.build(reader_.get(), &request, graph.handle()), *format_, path_);
  const std::vector<size_t> ports = ports_of(graph);
  for (size_t i = 0; i < ports.size(); ++i) {
    if (graph.input(i).type() != Type::from_c(request.types[ports[i]]))
      fail(format_->title(), " changed the type of the input '", graph.input(i).name(), "'");
  }
  return graph;
}

std::vector<size_t> OpenModel::ports_of(Graph graph) const {
  std::map<std::string_view, size_t> by_name;
  for (size_t i = 0; i < inputs_.size(); ++i) by_name.emplace(inputs_[i].name, i);
  std::vector<size_t> ports;
  for (const Value input : graph.inputs()) {
    const auto port = by_name.find(input.name());
    if (port == by_name.end())
      fail(path_, ": the graph's input '", input.name(), "' is not in the model's signature");
    ports.push_back(port->second);
  }
  return ports;
}

}  // namespace fusewright::core

using namespace fusewright;

bool fw_request_type(const fw_request* request, size_t input, fw_type* type) {
  if (input >= request->types.size() || request->types[input].dtype == 0) return false;
  *type = request->types[input];
  return true;
}

fw_error* fw_request_value(fw_request* request, size_t input, fw_tensor** value) {
  return detail::guarded([&] {
    const std::string& name = request->ports->at(input).name;
    if (request->values.empty() || request->values[input] == nullptr)
      fail("input '", name, "' decides a shape, so its value must be given");
    // The graph may keep it as a constant, and the caller may go on to change their own.
    Tensor& copy = request->values_read[input];
    if (!copy) {
      const Tensor given(request->values[input]);
      copy = Tensor(given.type());
      std::copy_n(given.data<char>(), given.bytes(), copy.data<char>());
    }
    *value = copy.handle();
  });
}

fw_error* fw_model_open(fw_host* host, const char* path, const char* format, fw_model** model) {
  return detail::guarded(
      [&] { *model = new fw_model{std::make_shared<core::OpenModel>(host, path, format)}; });
}

fw_error* fw_model_from_graph(const fw_graph* graph, fw_model** model) {
  return detail::guarded([&] {
    *model = new fw_model{std::make_shared<core::OpenModel>(Graph(const_cast<fw_graph*>(graph)))};
  });
}

void fw_model_free(fw_model* model) { delete model; }

void fw_model_ports(const fw_model* model, fw_port_sink sink, void* self) {
  detail::send_ports(model->opened->inputs(), false, sink, self);
  detail::send_ports(model->opened->outputs(), true, sink, self);
}

fw_error* fw_model_build(const fw_model* model, const fw_type* types, fw_tensor* const* values,
                         size_t count, fw_graph** graph) {
  return detail::guarded([&] {
    fw_request request{{types, count}, {values, values != nullptr ? count : 0}};
    OwnedGraph built = model->opened->build(request);
    *graph = std::exchange<Graph>(built, Graph()).handle();
  });
}
