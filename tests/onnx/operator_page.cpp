// Prints docs/onnx-operators.md from the importer's table.
#include <iostream>

#include "codes.hpp"
#include "ops/table.hpp"

int main() {
  using namespace fusewright::onnx;
  size_t count = 0;
  for (const Family& family : families()) count += family.operators.size();
  std::cout
      << "<!-- Made by `ninja -C build update_onnx_operator_page`. Do not edit. -->\n"
      << "# ONNX operators\n\n"
      << "The [onnx plugin](plugins/onnx.md) imports these " << count
      << " operators, each from the opset shown\n"
      << "up to opset " << kNewestOpset
      << ", with the meaning that it has in the model's own opset.\n\n"
      << "\"Known\" marks inputs whose values are needed when the graph is built. They may "
         "come from\n"
      << "constants, from shapes, or from small inputs of the model. Where one is computed from\n"
      << "data, a session [cuts the model](control-flow.md).\n\n"
      << "[Quantised models](quantised.md) has more on ONNX Runtime's operators, which belong to "
         "no\n"
      << "opset of ONNX. `com.microsoft.DynamicQuantizeLSTM` is read as an LSTM.\n";
  for (const Family& family : families()) {
    std::cout << "\n## " << family.title
              << "\n\n| Operator | From opset | Notes |\n|---|---|---|\n";
    for (const Operator& op : family.operators)
      std::cout << "| " << op.name << " | " << op.since << " | " << op.notes << " |\n";
  }
}
