// A script runs a recurrent layer as a loop only if it is ONNX's own. So ONNX Runtime's quantised
// LSTM is restated as that, on weights that are dequantised as they are read.
#include "codes.hpp"
#include "read/read.hpp"

namespace fusewright::onnx {
namespace {

constexpr size_t kLstmInputs = 8;

// Gives the name of the weights as LSTM takes them. `which` is 0 for W, and 1 for R.
std::string add_real_weights(const Statement& layer, size_t which, Body& body) {
  const std::string prefix = text(layer.name, " (", layer.inputs[1 + which], ") ");
  const auto add = [&](const char* op, std::vector<std::string> inputs, const Attrs& attrs = {}) {
    Statement& step = body.statements.emplace_back();
    step.name = layer.name;
    step.op = op;
    step.inputs = std::move(inputs);
    step.outputs = {text(prefix, body.statements.size())};
    step.attrs = attrs;
    return step.outputs[0];
  };
  // A scale or a zero point is for a direction, or for each of its gates' columns.
  const Tensor shape(Type{DType::Int64, {3}});
  std::ranges::copy(Ints{0, 1, -1}, shape.data<int64_t>());
  const std::string by_column = add("Constant", {}, {{"value", shape}});
  const auto as_float = [&](const std::string& name) {
    return add("Cast", {name}, {{"to", code_of(DType::Float32)}});
  };
  const size_t first = kLstmInputs + 2 * which;
  const std::string scale = add("Reshape", {layer.inputs[first], by_column});
  const std::string zero = as_float(add("Reshape", {layer.inputs[first + 1], by_column}));
  const std::string steps = add("Sub", {as_float(layer.inputs[1 + which]), zero});
  return add("Transpose", {add("Mul", {steps, scale})}, {{"perm", Ints{0, 2, 1}}});
}

}  // namespace

void restate_quantized_lstm(Body& body) {
  if (body.statements.back().qualified_op() != "com.microsoft.DynamicQuantizeLSTM") return;
  Statement layer = std::move(body.statements.back());
  body.statements.pop_back();
  if (layer.inputs.size() != kLstmInputs + 4)
    fail(layer.label(), ": it has ", layer.inputs.size(), " inputs, not ", kLstmInputs + 4);
  for (const size_t which : {0, 1}) layer.inputs[1 + which] = add_real_weights(layer, which, body);
  layer.inputs.resize(kLstmInputs);
  layer.domain.clear();
  layer.op = "LSTM";
  body.statements.push_back(std::move(layer));
}

}  // namespace fusewright::onnx
