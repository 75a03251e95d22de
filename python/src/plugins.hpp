// Hosts that know the passes, recipes and plugin paths that Python has registered.
#pragma once

#include "interpreter.hpp"

namespace fusewright::python {

// For one pipeline, since the libraries that a pipeline lists change what its host finds.
Host new_host();

// Shared by the graphs that are made until the next registration.
fw_host* graph_host();

void bind_rules(nb::module_& module);

}  // namespace fusewright::python
