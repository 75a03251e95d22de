// The script of a model whose sizes or branches depend on data. docs/control-flow.md explains.
#pragma once

#include <fusewright/script.hpp>

#include "model.hpp"

namespace fusewright::onnx {

// It adds no step if one graph serves the model. `gaps` is the message for what Fusewright lacks.
void write_script(const Model& model, const std::string& gaps, Script script);

}  // namespace fusewright::onnx
