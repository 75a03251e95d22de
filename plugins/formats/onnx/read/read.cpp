#include "read/read.hpp"

#include <unordered_set>

#include "codes.hpp"
#include "narrow.hpp"
#include "read/tensors.hpp"

namespace fusewright::onnx {
namespace {

template <class Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

std::string canonical_domain(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

int64_t opset_among(const Repeated<proto::Opset>& imports, int64_t fallback) {
  int64_t version = fallback;
  for (const proto::Opset& opset : imports) {
    if (!canonical_domain(opset.domain()).empty()) continue;
    version = opset.version();
    if (version < 1 || version > kLastOpenedOpset)
      fail("it uses opset ", version, ", and the newest that is known is ", kNewestOpset);
    if (version > kNewestOpset)
      warn("the model uses opset ", version, ", whose operators are taken to mean what they do in ",
           kNewestOpset);
  }
  return version;
}

// The earliest files do not state the kind.
int32_t kind_of(const proto::Attribute& attribute) {
  if (attribute.type() != kUndefinedKind) return attribute.type();
  if (attribute.has_f()) return kFloatKind;
  if (attribute.has_i()) return kIntKind;
  if (attribute.has_s()) return kStringKind;
  if (attribute.has_t()) return kTensorKind;
  if (attribute.has_g()) return kGraphKind;
  if (!attribute.floats().empty()) return kFloatsKind;
  return attribute.strings().empty() ? kIntsKind : kStringsKind;
}

template <class Item, class List>
std::vector<Item> vector_of(const List& list) {
  return std::vector<Item>(list.begin(), list.end());
}

// A narrow type is only unsupported in that `place`, so the message names it.
bool note_type(int64_t code, Body& body, const std::string& place) {
  const bool supported = find_dtype(code).has_value();
  if (!supported)
    body.unsupported_types.insert(name_of_code(code) + (find_narrow(code) != nullptr ? place : ""));
  return supported;
}

Port declared_port(const proto::ValueInfo& info) {
  const proto::ValueInfo::Type& type = info.type();
  Port port{.name = info.name(), .dtype = find_dtype(type.tensor_type().elem_type())};
  if (!type.tensor_type().has_shape()) return port;
  port.shape.emplace();
  for (const proto::ValueInfo::Dimension& dim : type.tensor_type().shape().dim()) {
    // Converters write an unknown extent as -1, or give all of them one placeholder for a name.
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    const std::string& name = dim.dim_param();
    const bool placeholder = name == "?" || name == "None" || name == "-1";
    port.shape->push_back(fixed ? dim.dim_value() : -1);
    port.dim_names.push_back(fixed || placeholder ? "" : name);
  }
  return port;
}

bool holds_narrow_tensor(const proto::Node& node) {
  return node.op_type() == "Constant" && canonical_domain(node.domain()).empty() &&
         node.output_size() == 1 && node.attribute_size() == 1 &&
         find_narrow(node.attribute(0).t().data_type()) != nullptr;
}

class BodyReader {
public:
  explicit BodyReader(const SourceFile& file) : file_(file) {}

  Body read(const proto::Graph& graph) const {
    Body body;
    for (const proto::ValueInfo& input : graph.input()) body.inputs.push_back(input.name());
    for (const proto::ValueInfo& output : graph.output()) body.outputs.push_back(output.name());
    for (const proto::Tensor& tensor : graph.initializer()) {
      if (find_narrow(tensor.data_type()) == nullptr) {
        body.initializers.push_back({tensor.name(), load(tensor, tensor, body)});
      } else if (std::ranges::count(body.inputs, tensor.name()) > 0) {
        note_type(tensor.data_type(), body, " as an input");
        body.initializers.push_back({tensor.name(), {}});
      } else {
        read_narrow(tensor.name(), tensor, body);
      }
    }
    for (const proto::SparseTensor& tensor : graph.sparse_initializer())
      body.initializers.push_back({tensor.values().name(), load(tensor, tensor.values(), body)});
    read_statements(graph.node(), body);
    return body;
  }

  Function read(const proto::Function& source, int64_t model_opset) const {
    Function function;
    function.opset = opset_among(source.opset_import(), model_opset);
    function.body.inputs = vector_of<std::string>(source.input());
    function.body.outputs = vector_of<std::string>(source.output());
    for (const proto::Attribute& attribute : source.attribute_proto())
      read_value(attribute, function.defaults, function.body);
    read_statements(source.node(), function.body);
    sort_statements(function.body);
    mark_narrow_types(function.body);
    return function;
  }

private:
  template <class Stored>
  Tensor load(const Stored& stored, const proto::Tensor& values, Body& body) const {
    if (!note_type(values.data_type(), body, " in an attribute or a sparse tensor")) return {};
    return within([&] { return text("tensor '", values.name(), "'"); },
                  [&] { return load_tensor(stored, file_); });
  }

  // The packed bytes become an initializer, and a statement unpacks them.
  void read_narrow(const std::string& name, const proto::Tensor& tensor, Body& body) const {
    const std::string packed = name + " (packed)";
    body.initializers.push_back({packed, within([&] { return text("tensor '", name, "'"); },
                                                [&] { return load_packed_bytes(tensor, file_); })});
    Statement& unpacking = body.statements.emplace_back();
    unpacking.name = name;
    unpacking.op = "Constant";
    unpacking.inputs = {packed};
    unpacking.outputs = {name};
    unpacking.attrs.set(kNarrowMark, tensor.data_type());
    unpacking.attrs.set(kNarrowShape, vector_of<int64_t>(tensor.dims()));
  }

  void read_value(const proto::Attribute& attribute, const Attrs& attrs, Body& body) const {
    const char* name = attribute.name().c_str();
    if (attrs.has(name)) fail("attribute '", name, "' is given twice");
    const auto set_tensor = [&](const Tensor& tensor) {
      if (tensor) attrs.set(name, tensor);
    };
    switch (kind_of(attribute)) {
      case kFloatKind: return attrs.set(name, double{attribute.f()});
      case kIntKind: return attrs.set(name, attribute.i());
      case kStringKind: return attrs.set(name, attribute.s());
      case kFloatsKind: return attrs.set(name, vector_of<double>(attribute.floats()));
      case kIntsKind: return attrs.set(name, vector_of<int64_t>(attribute.ints()));
      case kStringsKind: return attrs.set(name, vector_of<std::string>(attribute.strings()));
      case kTensorKind: return set_tensor(load(attribute.t(), attribute.t(), body));
      case kSparseTensorKind:
        return set_tensor(
            load(attribute.sparse_tensor(), attribute.sparse_tensor().values(), body));
      case kTypeKind: return;  // It only describes a value that is absent.
      default: body.unsupported_types.insert(text("the kind of attribute '", name, "'"));
    }
  }

  void read_attribute(const proto::Attribute& attribute, Statement& statement, Body& body) const {
    const std::string& name = attribute.name();
    if (!attribute.ref_attr_name().empty()) {
      statement.references.push_back({name, attribute.ref_attr_name()});
    } else if (kind_of(attribute) == kGraphKind) {
      statement.subgraphs.push_back(read(attribute.g()));
      statement.subgraphs.back().role = name;
      for (const proto::ValueInfo& output : attribute.g().output())
        statement.subgraphs.back().declared.push_back(declared_port(output));
    } else {
      read_value(attribute, statement.attrs, body);
    }
    if (!statement.domain.empty()) return;
    const bool names_type = name == "to" || name == "dtype" || name == "output_dtype";
    const bool narrows = (statement.op == "Cast" || statement.op == "QuantizeLinear") &&
                         find_narrow(attribute.i()) != nullptr;
    if (names_type && attribute.i() != 0 && !narrows)
      note_type(attribute.i(), body, " as a result of " + statement.op);
    if (name == "value_string" || name == "value_strings") body.unsupported_types.insert("string");
  }

  void read_statements(const Repeated<proto::Node>& nodes, Body& body) const {
    body.statements.reserve(nodes.size());
    for (const proto::Node& node : nodes) {
      if (holds_narrow_tensor(node)) {
        read_narrow(node.output(0), node.attribute(0).t(), body);
        continue;
      }
      Statement& statement = body.statements.emplace_back();
      statement.name = node.name().empty() && !node.output().empty() ? node.output(0) : node.name();
      statement.domain = canonical_domain(node.domain());
      statement.op = node.op_type();
      statement.overload = node.overload();
      statement.inputs = vector_of<std::string>(node.input());
      statement.outputs = vector_of<std::string>(node.output());
      for (const proto::Attribute& attribute : node.attribute())
        within([&] { return statement.label(); },
               [&] { read_attribute(attribute, statement, body); });
      restate_quantized_lstm(body);
    }
  }

  const SourceFile& file_;
};

Port read_port(const proto::ValueInfo& info, Body& body, const char* role) {
  if (info.name().empty() || info.name().find('\0') != std::string::npos)
    fail("the name of an input or output is empty or holds a zero byte");
  const proto::ValueInfo::Type& type = info.type();
  if (type.has_sequence_type()) body.unsupported_types.insert("sequence as an input or output");
  if (type.has_map_type()) body.unsupported_types.insert("map");
  if (type.has_optional_type()) body.unsupported_types.insert("optional as an input or output");
  if (type.has_sparse_tensor_type()) body.unsupported_types.insert("sparse input or output");

  if (const int32_t code = type.tensor_type().elem_type(); code != 0) note_type(code, body, role);
  return declared_port(info);
}

void read_signature(const proto::Graph& graph, Model& model) {
  std::unordered_set<std::string_view> defaults;
  for (const Initializer& initializer : model.body.initializers) defaults.insert(initializer.name);
  for (const proto::ValueInfo& input : graph.input()) {
    model.inputs.push_back(read_port(input, model.body, " as an input"));
    model.inputs.back().optional = defaults.contains(input.name());
  }
  for (const proto::ValueInfo& output : graph.output())
    model.outputs.push_back(read_port(output, model.body, " as an output"));
  if (model.outputs.empty()) fail("the graph has no outputs");
}

}  // namespace

Model read_model(const std::string& path) {
  SourceFile file(path);
  google::protobuf::Arena arena;
  proto::Model& source = *google::protobuf::Arena::CreateMessage<proto::Model>(&arena);
  file.parse(source);

  const BodyReader reader(file);
  Model model;
  model.opset = opset_among(source.opset_import(), 0);
  model.body = reader.read(source.graph());
  read_signature(source.graph(), model);
  sort_statements(model.body);
  mark_narrow_types(model.body);
  for (const proto::Function& function : source.functions()) {
    const FunctionKey key{canonical_domain(function.domain()), function.name(),
                          function.overload()};
    within([&] { return text("function '", function.name(), "'"); },
           [&] {
             if (!model.functions.emplace(key, reader.read(function, model.opset)).second)
               fail("it is defined twice");
           });
  }
  return model;
}

Tensor read_tensor(const std::string& path) {
  SourceFile file(path);
  proto::Tensor tensor;
  file.parse(tensor);
  return load_tensor(tensor, file);
}

}  // namespace fusewright::onnx
