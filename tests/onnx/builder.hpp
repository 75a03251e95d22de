// Writing small ONNX models. Tensors and attributes are spelled as in .fwir.
#pragma once

#include "schema.pb.h"
#include "support.hpp"

namespace fusewright::test {

namespace proto = onnx::proto;
using Names = std::vector<std::string>;

// Such as "int64[2] (3, 4)".
Tensor literal(const std::string& spelling);
Tensors literals(const Names& spellings);
void store(const Tensor& tensor, const std::string& name, proto::Tensor& stored);

// `attrs` is such as "axis: 1, mode: edge".
proto::Node make_node(const std::string& op, const Names& inputs, const Names& outputs,
                      const std::string& attrs = {});
// Its inputs and outputs state no types.
proto::Graph make_graph(const Names& inputs, const std::vector<proto::Node>& nodes,
                        const Names& outputs);
proto::Node with_graph(proto::Node node, const std::string& role, const proto::Graph& graph);

class TestModel {
public:
  explicit TestModel(const proto::Graph& graph, int64_t opset = 21);

  proto::Model& message() { return model_; }
  const Scratch& folder() const { return folder_; }
  proto::Tensor& add_initializer(const std::string& name, const Tensor& tensor);
  proto::Function& add_function(const std::string& name, const proto::Graph& body, int64_t opset);

  Model open(const Host& with = host()) const;
  // On the reference backend.
  Tensors run(const Tensors& inputs) const;
  ::testing::AssertionResult gives(const Names& inputs, const Names& outputs) const;
  ::testing::AssertionResult refuses(const Names& inputs, std::string_view words) const;

private:
  proto::Model model_;
  Scratch folder_;
};

}  // namespace fusewright::test
