#include "builder.hpp"

#include "write/emitter.hpp"

namespace fusewright::test {
namespace {

Attrs attributes(const std::string& spelling) {
  return AttrsView(parse("labels {" + spelling + "}\n").labels());
}

}  // namespace

Tensor literal(const std::string& spelling) {
  return attributes("value: " + spelling).get_tensor("value");
}

Tensors literals(const Names& spellings) {
  Tensors tensors;
  for (const std::string& spelling : spellings)
    tensors.push_back(spelling.empty() ? Tensor() : literal(spelling));
  return tensors;
}

void store(const Tensor& tensor, const std::string& name, proto::Tensor& stored) {
  stored.set_name(name);
  onnx::describe_tensor(tensor.type(), stored);
  stored.set_raw_data(tensor.data(), tensor.bytes());
}

proto::Node make_node(const std::string& op, const Names& inputs, const Names& outputs,
                      const std::string& attrs) {
  onnx::Emitter::NodeList list;
  const size_t dot = op.rfind('.');
  proto::Node node = onnx::Emitter(list, "").node(op.substr(dot + 1), {}, attributes(attrs));
  if (dot != std::string::npos) node.set_domain(op.substr(0, dot));
  for (const std::string& name : inputs) node.add_input(name);
  for (const std::string& name : outputs) node.add_output(name);
  return node;
}

proto::Graph make_graph(const Names& inputs, const std::vector<proto::Node>& nodes,
                        const Names& outputs) {
  proto::Graph graph;
  for (const std::string& name : inputs) graph.add_input()->set_name(name);
  for (const proto::Node& node : nodes) *graph.add_node() = node;
  for (const std::string& name : outputs) graph.add_output()->set_name(name);
  return graph;
}

proto::Node with_graph(proto::Node node, const std::string& role, const proto::Graph& graph) {
  proto::Attribute& attribute = *node.add_attribute();
  attribute.set_name(role);
  *attribute.mutable_g() = graph;
  return node;
}

TestModel::TestModel(const proto::Graph& graph, int64_t opset) {
  model_.add_opset_import()->set_version(opset);
  *model_.mutable_graph() = graph;
}

proto::Tensor& TestModel::add_initializer(const std::string& name, const Tensor& tensor) {
  proto::Tensor& stored = *model_.mutable_graph()->add_initializer();
  store(tensor, name, stored);
  return stored;
}

proto::Function& TestModel::add_function(const std::string& name, const proto::Graph& body,
                                         int64_t opset) {
  proto::Function& function = *model_.add_functions();
  function.set_domain("local");
  function.set_name(name);
  function.add_opset_import()->set_version(opset);
  for (const proto::ValueInfo& input : body.input()) function.add_input(input.name());
  for (const proto::ValueInfo& output : body.output()) function.add_output(output.name());
  *function.mutable_node() = body.node();
  return function;
}

Model TestModel::open(const Host& with) const {
  return {with, folder_.write("model/m.onnx", model_.SerializeAsString())};
}

Tensors TestModel::run(const Tensors& inputs) const {
  return Session(pipeline("passes: []"), open()).run(inputs);
}

::testing::AssertionResult TestModel::gives(const Names& inputs, const Names& outputs) const {
  return close(run(literals(inputs)), literals(outputs));
}

::testing::AssertionResult TestModel::refuses(const Names& inputs, std::string_view words) const {
  const Tensors tensors = literals(inputs);
  return fails_with([&] { run(tensors); }, words);
}

}  // namespace fusewright::test
