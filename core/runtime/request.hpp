// The inputs that a graph is being built for, and the symbols that stand for their free extents.
#pragma once

#include <fusewright/format.hpp>

#include "runtime/input_pattern.hpp"

struct fw_request {
  std::span<const fw_type> types;
  std::span<fw_tensor* const> values;      // May be empty.
  fusewright::core::SymbolsRef symbols{};  // Null if every extent is to be a number.
  const std::vector<fusewright::Port>* ports = nullptr;
  // By port: all that the builder has been told, and so all that its graph can depend on.
  std::vector<fusewright::core::InputRule> inputs{};

  // Checks the types against the ports, and gives each free extent a symbol.
  void prepare(const std::vector<fusewright::Port>& model_ports);
};

namespace fusewright::core {

// Stands for the input FW_RUN_COUNTER in a list of ports.
inline constexpr size_t kRunCounterPort = SIZE_MAX;

// Fails unless the port takes that type. A dtype of 0 stands for an input that is left out.
void check_input(const Port& port, fw_type given);

// The port of each input of a graph that was built for the request. Fails if one has no port, or
// another type than the request gave it.
std::vector<size_t> find_ports(Graph graph, const fw_request& request);

// The name of a port's free extent: the model's own, or else INPUT.AXIS.
std::string extent_name(const Port& port, size_t axis);

}  // namespace fusewright::core
