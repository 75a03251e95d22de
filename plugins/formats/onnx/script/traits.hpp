// What the analysis must know about single operators.
#pragma once

#include "script/flow.hpp"

namespace fusewright::onnx {

// The inputs whose contents the importer needs. One that is missing from this list is still right,
// but compiles for each of its values.
Slots deciding_inputs(const Operation& operation);

// Whether the importer can compute its result from symbols at that input.
bool keeps_numbers(const Operation& operation, size_t input);

// Whether a constant at that input may as well be given in each run.
bool takes_any_value(const Operation& operation, size_t input);

// The step that does what an operator does.
struct HostForm {
  fw_step_kind kind;
  const char* callee = "";  // For a call.
  size_t inputs = 0;        // If the step takes a fixed number.
};

// Null if there is none.
const HostForm* host_form(const Operation& operation);

// How the values of a Loop, a Scan or a SequenceMap line up. The condition of a Loop is carried.
struct LoopLayout {
  Block* body;
  size_t first_input;  // Of the carried values, among the inputs of the operation and its body.
  size_t carried;      // The body's outputs start with them, and its other inputs are scanned.
  size_t hidden;       // So many of the body's first outputs are not the operation's.
};

// None for another operator, and for a node that the importer will refuse.
std::optional<LoopLayout> loop_layout(const Operation& operation);

}  // namespace fusewright::onnx
