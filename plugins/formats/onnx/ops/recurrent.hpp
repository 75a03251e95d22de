// The stages of an RNN, a GRU or an LSTM, which a script runs as statements of their own. Each has
// the layer's operator and attributes. An input or output that a layer lacks is left out.
#pragma once

#include "import/call.hpp"

namespace fusewright::onnx {

// Some of the layer's inputs.
inline constexpr size_t kRecurrence = 2;
inline constexpr size_t kBias = 3;
inline constexpr size_t kSequenceLengths = 4;
inline constexpr size_t kPeepholes = 7;

// The attribute that says which direction a stage serves.
inline constexpr const char* kDirectionOfStage = "__direction";

// (R, B, P) -> (recurrence, recurrent bias, peepholes).
Results recurrent_weights(Call& call);
// (the layer's inputs) -> (the input's share of the gates and which sequences are running, both
// for all steps; the first states).
Results recurrent_start(Call& call);
// (the three weights, one step's row of those two, the states) -> (the states, the step's output).
Results recurrent_step(Call& call);
// (R; for each direction, the last states and the outputs of all steps) -> the layer's outputs.
Results recurrent_results(Call& call);

}  // namespace fusewright::onnx
