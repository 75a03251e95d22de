#include "per_kernel.hpp"

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "export.hpp"

namespace fusewright::kernel_json {
namespace {

// The value whose bytes this one is a view of.
Value storage_of(Value value) {
  while (const auto view = value.producer("Reshape")) value = view->input(0);
  return value;
}

// Names for the tensors that pass between kernels: the model's own where it has them.
class TensorNames {
public:
  explicit TensorNames(Graph graph) {
    for (const Value input : graph.inputs()) names_[input] = unique(input.name());
    for (size_t i = 0; i < graph.output_count(); ++i) {
      const Value storage = storage_of(graph.output(i));
      if (!names_.contains(storage)) names_[storage] = unique(graph.output_name(i));
    }
  }

  std::string of(Value value) {
    std::string& name = names_[storage_of(value)];
    if (name.empty()) name = unique(text("tensor_", temporaries_++));
    return name;
  }
  std::string of(const Tensor& weights) {
    std::string& name = weights_[weights.id()];
    if (name.empty()) name = unique(text("weights_", weights_.size() - 1));
    return name;
  }

private:
  std::string unique(std::string name) {
    while (!taken_.insert(name).second) name += "_new";
    return name;
  }

  std::unordered_map<Value, std::string> names_;
  std::unordered_map<uint64_t, std::string> weights_;
  std::unordered_set<std::string> taken_;
  size_t temporaries_ = 0;
};

OwnedGraph stand_alone(Node fused, TensorNames& names) {
  OwnedGraph kernel(fused.graph().host());
  std::map<std::string, Value> inputs;
  // Two operands may be views of one tensor.
  const auto input = [&](const std::string& name, const Type& type) {
    Value& value = inputs[name];
    if (!value) value = kernel.add_input(name, type);
    return reshape(value, type.shape);
  };
  const auto constant = [&](const Tensor& tensor) {
    return is_uniform(tensor) ? kernel.constant(tensor) : input(names.of(tensor), tensor.type());
  };

  const Graph body = fused.body();
  std::unordered_map<Value, Value> copies;
  for (const Value parameter : body.inputs()) {
    const Value operand = fused.input(parameter.index());
    const Tensor tensor = storage_of(operand).constant();
    copies[parameter] =
        tensor ? constant(tensor.view(operand.type())) : input(names.of(operand), operand.type());
  }
  for (const Node node : body.nodes()) {
    Values operands = node.inputs();
    for (Value& operand : operands) operand = copies.at(operand);
    const Tensor tensor = node.output().constant();
    const Values results = tensor ? Values{constant(tensor)}
                                  : kernel.add_node(node.op(), operands, node.attrs()).outputs();
    for (size_t i = 0; i < results.size(); ++i) copies[node.output(i)] = results[i];
  }
  for (size_t i = 0; i < body.output_count(); ++i)
    kernel.add_output(names.of(fused.output(i)), copies.at(body.output(i)));
  return kernel;
}

}  // namespace

std::vector<OwnedGraph> separate_kernels(Graph graph) {
  graph.remove_dead();
  for (const Node node : graph.nodes())
    if (node.op() != "Fused" && node.op() != "Constant" && node.op() != "Reshape")
      graph.fuse({node});

  TensorNames names(graph);
  std::vector<OwnedGraph> kernels;
  for (const Node fused : graph.nodes("Fused")) {
    flatten(fused.body());
    kernels.push_back(stand_alone(fused, names));
  }
  return kernels;
}

}  // namespace fusewright::kernel_json
