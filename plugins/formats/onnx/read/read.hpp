// Reading ONNX files. Nothing that imports a model needs to know how it is encoded.
#pragma once

#include "model.hpp"

namespace fusewright::onnx {

Model read_model(const std::string& path);
Tensor read_tensor(const std::string& path);

// Puts producers first, in `body` and its subgraphs. Fails on a cycle, and on a name that is
// defined twice or never.
void sort_statements(Body& body);

// If the body's last statement is a DynamicQuantizeLSTM, puts ONNX's own operators in its place.
void restate_quantized_lstm(Body& body);

// Tells the statements of a sorted body, and of its subgraphs, about the narrow types that they
// meet. Uses that cannot be served join the body's unsupported types.
void mark_narrow_types(Body& body);

}  // namespace fusewright::onnx
