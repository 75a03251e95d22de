#pragma once

#include <fusewright/format.hpp>

namespace fusewright::onnx {

// Writes the graph as an ONNX model in which each Fused node calls a local function of its own.
void write_model(Graph graph, AttrsView options, Files files);

}  // namespace fusewright::onnx
