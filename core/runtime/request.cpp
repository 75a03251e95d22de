#include "runtime/request.hpp"

#include "common/ports.hpp"
#include "ir/symbolic.hpp"

namespace fusewright::core {
namespace {

// Each costs a symbol. A longer list is no shape, but data.
constexpr int64_t kMostSymbolicElements = 64;

// Its shape decides how many elements are read, so that is pinned.
Tensor deciding_value(fw_request& request, size_t input) {
  const std::string& name = request.ports->at(input).name;
  if (request.values.empty() || request.values[input] == nullptr)
    fail("input '", name, "' decides a shape, so its value must be given");
  pin_all(request.inputs[input].type->shape);
  return Tensor(request.values[input]);
}

}  // namespace

void check_input(const Port& port, fw_type given) {
  if (given.dtype == 0) {
    if (!port.optional) fail("input '", port.name, "' is missing: expected ", describe(port));
    return;
  }
  bool fits = !port.shape || port.shape->size() == given.rank;
  for (size_t axis = 0; fits && port.shape && axis < given.rank; ++axis)
    fits = (*port.shape)[axis] < 0 || (*port.shape)[axis] == given.dims[axis];
  const bool same_dtype = !port.dtype || *port.dtype == static_cast<DType>(given.dtype);
  if (!fits || !same_dtype)
    fail("input '", port.name, "' has the wrong ", same_dtype ? "shape" : "type", ": expected ",
         describe(port), ", given ", Type::from_c(given));
}

std::string extent_name(const Port& port, size_t axis) {
  const bool is_named = axis < port.dim_names.size() && !port.dim_names[axis].empty();
  return is_named ? port.dim_names[axis] : text(port.name, '.', axis);
}

std::vector<size_t> find_ports(Graph graph, const fw_request& request) {
  std::map<std::string_view, size_t> by_name{{FW_RUN_COUNTER, kRunCounterPort}};
  for (size_t i = request.ports->size(); i-- > 0;) by_name[(*request.ports)[i].name] = i;
  const Asking asking(request.symbols.get(), "the model's inputs");
  std::vector<size_t> ports;
  for (const Value input : graph.inputs()) {
    const auto port = by_name.find(input.name());
    if (port == by_name.end())
      fail("the graph's input '", input.name(), "' is not in the model's signature");
    const std::optional<SymbolicType> given = port->second == kRunCounterPort
                                                  ? SymbolicType{DType::Int64, {}}
                                                  : request.inputs[port->second].type;
    if (!given) fail("the graph has the input '", input.name(), "', which was not given");
    if (given->dtype != input.dtype() || !holds_equal(given->shape, input.extents())) {
      fail("input '", input.name(), "' has the wrong shape: expected ", input.hinted_type(),
           ", given ", given->hinted());
    }
    ports.push_back(port->second);
  }
  return ports;
}

}  // namespace fusewright::core

using namespace fusewright;

void fw_request::prepare(const std::vector<Port>& model_ports) {
  if (types.size() != model_ports.size())
    fail("the model has ", model_ports.size(), " inputs, but was given ", types.size());
  ports = &model_ports;
  inputs.assign(types.size(), {});
  for (size_t i = 0; i < types.size(); ++i) {
    const Port& port = model_ports[i];
    core::check_input(port, types[i]);
    const Tensor value(values.empty() ? nullptr : values[i]);
    if (value && value.type() != Type::from_c(types[i]))
      fail("the value of input '", port.name, "' does not have the type given for it");
    if (types[i].dtype == 0) continue;
    Extents& shape = inputs[i].type.emplace(SymbolicType::of(Type::from_c(types[i]))).shape;
    for (size_t axis = 0; symbols && axis < shape.size(); ++axis) {
      if (!port.shape || (*port.shape)[axis] < 0)
        shape[axis] = symbols->add_symbol(core::extent_name(port, axis), shape[axis].hint());
    }
  }
}

bool fw_request_symbolic_type(const fw_request* request, size_t input, fw_symbolic_type* type) {
  if (input >= request->inputs.size() || !request->inputs[input].type) return false;
  *type = request->inputs[input].type->c();
  return true;
}

bool fw_request_type(const fw_request* request, size_t input, fw_type* type) {
  if (input >= request->inputs.size() || !request->inputs[input].type) return false;
  pin_all(request->inputs[input].type->shape);
  *type = request->types[input];
  return true;
}

fw_error* fw_request_value(fw_request* request, size_t input, fw_tensor** value) {
  return detail::guarded([&] {
    const Tensor given = core::deciding_value(*request, input);
    // The graph may keep it as a constant, and the caller may go on to change their own.
    Tensor& copy = request->inputs[input].value;
    if (!copy) {
      copy = Tensor(given.type());
      std::copy_n(given.data<char>(), given.bytes(), copy.data<char>());
    }
    *value = copy.handle();
  });
}

fw_error* fw_request_value_extents(fw_request* request, size_t input, const fw_extent** elements,
                                   size_t* count) {
  return detail::guarded([&] {
    const Tensor given = core::deciding_value(*request, input);
    const std::string& name = (*request->ports)[input].name;
    if (!is_integer(given.dtype()) && given.dtype() != DType::Bool)
      fail("input '", name, "' has the type ", given.dtype(), ", so it holds no extents");
    const bool is_free = request->symbols && given.elements() <= core::kMostSymbolicElements;
    Extents& known = request->inputs[input].elements;
    for (int64_t i = std::ssize(known); i < given.elements(); ++i) {
      const int64_t number = given.get_int(i);
      known.push_back(is_free ? request->symbols->add_symbol(text(name, '_', i), number) : number);
    }
    *elements = detail::c_extents(known);
    *count = known.size();
  });
}

fw_error* fw_request_parse(fw_request* request, fw_graph* graph, const char* text, size_t length,
                           const char* origin) {
  const auto extents_of = [&](const std::string& name) -> const Extents* {
    const auto port = std::ranges::find(*request->ports, name, &Port::name);
    if (port == request->ports->end()) return nullptr;
    const auto& type = request->inputs[port - request->ports->begin()].type;
    return type ? &type->shape : nullptr;
  };
  return detail::guarded([&] {
    core::parse_for_inputs(Graph(graph), {text, length}, origin != nullptr ? origin : "<text>",
                           extents_of);
  });
}
