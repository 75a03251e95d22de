// Groups as models that the importer can build.
#pragma once

#include <fusewright/script.hpp>

#include "script/plan.hpp"

namespace fusewright::onnx {

// `gaps` is the message for whatever the whole model needs and Fusewright lacks.
size_t add_part(Script script, Model part, const std::string& gaps);

// Sets each group's part and arguments. Groups that differ only in their inputs and in single
// numbers, such as a detector's classes, share one part, and so its compilations.
void add_parts(Script script, Flow& flow, Plan& plan, const std::string& gaps);

}  // namespace fusewright::onnx
