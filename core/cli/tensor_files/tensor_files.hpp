// Finding a model's inputs in files, and writing its outputs.
#pragma once

#include <fusewright/session.hpp>

#include "cli/commands.hpp"

namespace fusewright::cli {

// By the model's input ports.
struct GivenInputs {
  std::vector<std::optional<Type>> types;
  Tensors values;  // All empty if no file was given.
};

GivenInputs read_inputs(const Host& host, const std::vector<Port>& ports, const Flags& flags);

// The name with bytes outside A-Za-z0-9._- percent-encoded, and ".npy"; empty if no file can have
// it.
std::string npy_file_name(const std::string& name);

// For each output: its name, and then that of the input which it updates, if any.
using OutputNames = std::vector<std::vector<std::string>>;

// Writes the outputs into `flags.outputs`, all or none.
void write_outputs(const OutputNames& names, const Tensors& outputs, const Flags& flags);

}  // namespace fusewright::cli
