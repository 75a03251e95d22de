// Deciding where a model must be cut, and who carries out each operation.
#pragma once

#include <fusewright/script.hpp>

#include "script/cut_sets.hpp"

namespace fusewright::onnx {

// Fills in what flow.hpp marks as found by the analysis. False if one graph serves the model.
bool find_cuts(const Model& model, Script script, Flow& flow, CutSets& sets);

}  // namespace fusewright::onnx
