// Reading ONNX files. Nothing that imports a model needs to know how it is encoded.
#pragma once

#include "model.hpp"

namespace fusewright::onnx {

Model read_model(const std::string& path);
Tensor read_tensor(const std::string& path);

// Puts producers first, in `body` and its subgraphs. Fails on a cycle, and on a name that is
// defined twice or never.
void sort_statements(Body& body);

}  // namespace fusewright::onnx
