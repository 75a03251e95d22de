// Writing primitives as ONNX nodes, into a graph or a function.
#pragma once

#include <fusewright/graph.hpp>

#include "schema.pb.h"

namespace fusewright::onnx {

// A name in the ONNX graph, with its element type.
struct Wire {
  std::string name;
  DType dtype;
};

using Wires = std::vector<Wire>;

// Everything but the data.
void describe_tensor(const Type& type, proto::Tensor& tensor);

class Emitter {
public:
  using NodeList = google::protobuf::RepeatedPtrField<proto::Node>;

  // No name of the model's own may start with `prefix`.
  Emitter(NodeList& nodes, std::string prefix) : nodes_(nodes), prefix_(std::move(prefix)) {}

  std::string fresh_name() { return text(prefix_, names_++); }
  // A node of any operator, as yet without outputs.
  proto::Node& node(std::string_view op, const Wires& inputs, const Attrs& attrs = {});
  // The node must have been through restate_arithmetic and restate_structure.
  Wires primitive(Node node, const Wires& operands);
  Wire constant(const Tensor& tensor);

  // Whether a node was written that needs the newest opset.
  bool uses_bit_cast() const { return uses_bit_cast_; }

private:
  Wire add(std::string_view op, const Wires& inputs, DType result, const Attrs& attrs = {});
  Wire list(const Ints& numbers);
  Wire scalar(int64_t number, DType dtype = DType::Int64);
  Wire cast(const Wire& x, DType to);
  Wire reshape(const Wire& x, const Shape& shape);
  Wire carried(const Wire& x);
  Wire ordered(const Wire& x);
  Wire from_ordered(const Wire& x, DType original);

  Wire iota(Node node);
  Wire elementwise(Node node, Wires operands);
  Wire movement(Node node, const Wires& operands);
  Wire slice(Node node, const Wire& x);
  Wire reduction(Node node, const Wire& x);
  Wires sort(Node node, const Wire& x);
  Wire scatter(Node node, const Wires& operands);
  Wire contraction(Node node, const Wires& operands);

  NodeList& nodes_;
  std::string prefix_;
  int64_t names_ = 0;
  bool uses_bit_cast_ = false;
};

}  // namespace fusewright::onnx
