#include "write/write.hpp"

#include <algorithm>
#include <climits>
#include <map>
#include <set>
#include <unordered_map>

#include "codes.hpp"
#include "values.hpp"
#include "write/emitter.hpp"
#include "write/restate.hpp"

namespace fusewright::onnx {
namespace {

constexpr int64_t kIrVersion = 10;
constexpr int64_t kUsualOpset = 21;
constexpr int64_t kOpsetOfBitCast = 26;
constexpr const char* kKernelDomain = "fusewright";
// A larger constant is an initializer, which kernels take as an input.
constexpr int64_t kLargestLocalConstant = 1024;
constexpr int64_t kMostInlineBytes = int64_t{1} << 30;
constexpr int64_t kPageBytes = 4096;

void expand_recipes(Graph graph) {
  Nodes pending = graph.nodes();
  while (!pending.empty()) {
    const Node node = pending.back();
    pending.pop_back();
    if (node.op_class() != OpClass::Recipe) continue;
    for (const Node added : graph.expand(node)) pending.push_back(added);
  }
}

// Leaves only nodes that the emitter can write, and kernels.
Nodes writable_nodes(Graph graph) {
  expand_recipes(graph);
  for (const Node node : graph.nodes()) {
    if (node.output_count() != 1 || node.output().elements() == 0) continue;
    Value plain = restate_arithmetic(node);
    if (!plain) plain = restate_structure(node);
    if (plain) graph.replace_uses(node.output(), plain);
  }
  graph.remove_dead();
  return graph.nodes();
}

void expect_real(Node node) {
  const auto complex = [](Value value) { return is_complex(value.dtype()); };
  if (std::ranges::any_of(node.inputs(), complex) || std::ranges::any_of(node.outputs(), complex))
    fail("ONNX has no operators on complex values, so this ", node.op(), " cannot be written");
}

void describe_value(const std::string& name, const Type& type, proto::ValueInfo& info) {
  info.set_name(name);
  proto::ValueInfo::TensorType& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(code_of(type.dtype));
  proto::ValueInfo::Shape& shape = *tensor.mutable_shape();
  for (const int64_t extent : type.shape) shape.add_dim()->set_dim_value(extent);
}

// A prefix for generated names with which no input or output starts.
std::string unused_prefix(Graph graph) {
  size_t longest = 0;
  const auto note = [&](const std::string& name) {
    longest = std::max(longest, std::min(name.find_first_not_of('v'), name.size()));
  };
  for (const Value input : graph.inputs()) note(input.name());
  for (size_t i = 0; i < graph.output_count(); ++i) note(graph.output_name(i));
  return std::string(longest + 1, 'v');
}

std::string source_list(Node node) {
  std::string list;
  for (const std::string& source : node.sources()) list += text(list.empty() ? "" : ", ", source);
  return list;
}

class ModelWriter {
public:
  explicit ModelWriter(Graph graph) : prefix_(unused_prefix(graph)) {
    model_.set_ir_version(kIrVersion);
    model_.set_producer_name("fusewright");
    model_.set_producer_version(fw_version());
    write_graph(graph, *model_.mutable_graph());
    import_opsets(*model_.mutable_opset_import(), true);
    for (proto::Function& function : *model_.mutable_functions())
      import_opsets(*function.mutable_opset_import(), false);
  }

  void save(Files files, bool external) {
    int64_t total = 0;
    for (const Tensor& weight : weights_) total += weight.bytes();
    int64_t offset = 0;
    for (int i = 0; i < std::ssize(weights_); ++i) {
      proto::Tensor& stored = *model_.mutable_graph()->mutable_initializer(i);
      const std::string_view bytes(weights_[i].data<char>(), weights_[i].bytes());
      if (external || total > kMostInlineBytes) {
        offset = store_beside(bytes, offset, files, stored);
      } else {
        stored.set_raw_data(bytes.data(), bytes.size());
      }
    }
    if (model_.ByteSizeLong() > INT_MAX) fail("the model exceeds ONNX's limit of 2 GiB");
    files.append(files.name(), model_.SerializeAsString());
  }

private:
  // The graph or one function, while it is being written.
  struct Level {
    Emitter emitter;
    std::unordered_map<Value, Wire> wires{};
    std::set<std::string> initializers{};
  };

  // Each tensor starts on a page, so that it can be mapped. Gives the next offset.
  static int64_t store_beside(std::string_view bytes, int64_t offset, Files files,
                              proto::Tensor& stored) {
    const std::string file = files.name() + ".data";
    const auto describe = [&](const char* key, const std::string& value) {
      proto::Tensor::Entry& entry = *stored.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    };
    stored.set_data_location(kExternalLocation);
    describe("location", file);
    describe("offset", text(offset));
    describe("length", text(bytes.size()));
    const int64_t room = ceil_div(std::ssize(bytes), kPageBytes) * kPageBytes;
    files.append(file, bytes);
    files.append(file, std::string(room - bytes.size(), '\0'));
    return offset + room;
  }

  void import_opsets(google::protobuf::RepeatedPtrField<proto::Opset>& imports,
                     bool kernels) const {
    imports.Add()->set_version(opset_);
    std::set<std::string> domains = domains_;
    if (kernels && !model_.functions().empty()) domains.insert(kKernelDomain);
    for (const std::string& domain : domains) {
      proto::Opset& opset = *imports.Add();
      opset.set_domain(domain);
      opset.set_version(1);
    }
  }

  Wire write_constant(const Tensor& tensor, Level& level) {
    if (tensor.bytes() <= kLargestLocalConstant) return level.emitter.constant(tensor);
    const std::string fresh = text(prefix_, "_weight", weights_.size());
    const auto [entry, is_new] =
        weight_names_.emplace(std::pair(tensor.id(), text(tensor.type())), fresh);
    if (is_new) {
      proto::Tensor& stored = *model_.mutable_graph()->add_initializer();
      stored.set_name(fresh);
      describe_tensor(tensor.type(), stored);
      weights_.push_back(tensor);
    }
    level.initializers.insert(entry->second);
    return {entry->second, tensor.dtype()};
  }

  static Wires write_call(Node node, const std::string& domain, const std::string& op,
                          const Wires& operands, const Attrs& attrs, Level& level) {
    proto::Node& call = level.emitter.node(op, operands, attrs);
    call.set_domain(domain);
    call.set_doc_string(source_list(node));
    Wires results;
    for (const Value result : node.outputs()) {
      results.push_back({level.emitter.fresh_name(), result.dtype()});
      call.add_output(results.back().name);
    }
    return results;
  }

  // An operator with a host function of its own stays a node of its vendor's domain.
  Wires write_opaque(Node node, const Wires& operands, Level& level) {
    const std::string op(node.op());
    const size_t dot = op.rfind('.');
    if (dot == std::string::npos)
      fail("the operator ", op, " needs a name of the form vendor.Name to be written");
    domains_.insert(op.substr(0, dot));
    return write_call(node, op.substr(0, dot), op.substr(dot + 1), operands, node.attrs(), level);
  }

  Wires write_kernel(Node kernel, Wires operands, Level& caller) {
    const Graph body = kernel.body();
    const std::string name = text("kernel_", model_.functions_size());
    proto::Function& function = *model_.add_functions();
    function.set_name(name);
    function.set_domain(kKernelDomain);
    Level level{Emitter(*function.mutable_node(), prefix_)};
    for (const Value input : body.inputs()) {
      function.add_input(level.emitter.fresh_name());
      level.wires.emplace(input, Wire{*function.input().rbegin(), input.dtype()});
    }
    write_nodes(body, level);
    // A function's outputs must be distinct values that its own nodes make.
    std::set<std::string> taken = level.initializers;
    taken.insert(function.input().begin(), function.input().end());
    for (const Value output : body.outputs()) {
      Wire wire = level.wires.at(output);
      if (!taken.insert(wire.name).second) {
        proto::Node& copy = level.emitter.node("Identity", {wire});
        wire.name = level.emitter.fresh_name();
        copy.add_output(wire.name);
      }
      function.add_output(wire.name);
    }
    for (const std::string& initializer : level.initializers) {
      function.add_input(initializer);
      operands.push_back({initializer, {}});
      caller.initializers.insert(initializer);
    }
    return write_call(kernel, kKernelDomain, name, operands, {}, caller);
  }

  Wires write_node(Node node, Level& level) {
    Wires operands;
    for (const Value input : node.inputs()) operands.push_back(level.wires.at(input));
    if (node.op_class() == OpClass::Fused) return write_kernel(node, operands, level);
    if (node.op_class() == OpClass::Opaque) return write_opaque(node, operands, level);
    if (node.op() == "Constant") return {write_constant(node.output().constant(), level)};
    expect_real(node);
    return level.emitter.primitive(node, operands);
  }

  void write_nodes(Graph graph, Level& level) {
    for (const Node node : writable_nodes(graph)) {
      const Wires results = write_node(node, level);
      for (size_t i = 0; i < results.size(); ++i) level.wires.emplace(node.output(i), results[i]);
    }
    if (level.emitter.uses_bit_cast()) opset_ = kOpsetOfBitCast;
  }

  void write_graph(Graph graph, proto::Graph& written) {
    written.set_name("fusewright");
    Level level{Emitter(*written.mutable_node(), prefix_)};
    std::set<std::string> ports;
    for (const Value input : graph.inputs()) {
      describe_value(input.name(), input.type(), *written.add_input());
      level.wires.emplace(input, Wire{input.name(), input.dtype()});
      ports.insert(input.name());
    }
    write_nodes(graph, level);
    for (const Node kernel : graph.nodes("Fused"))
      for (const Value result : kernel.outputs())
        describe_value(level.wires.at(result).name, result.type(), *written.add_value_info());
    for (size_t i = 0; i < graph.output_count(); ++i) {
      const Wire& wire = level.wires.at(graph.output(i));
      std::string name = graph.output_name(i);
      if (name != wire.name) {
        // ONNX values never change, so the new value of an input needs a name of its own.
        while (!ports.insert(name).second) name += ".new";
        level.emitter.node("Identity", {wire}).add_output(name);
      }
      describe_value(name, graph.output(i).type(), *written.add_output());
    }
  }

  proto::Model model_;
  std::string prefix_;
  int64_t opset_ = kUsualOpset;
  std::set<std::string> domains_;
  std::vector<Tensor> weights_;  // In the order of the initializers.
  std::map<std::pair<uint64_t, std::string>, std::string> weight_names_;
};

}  // namespace

void write_model(Graph graph, AttrsView options, Files files) {
  ModelWriter(graph).save(files, options.get_bool("external_data"));
}

}  // namespace fusewright::onnx
