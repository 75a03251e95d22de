// A pipeline as Python holds it: with its host, and never edited, so any thread may use it.
#pragma once

#include "interpreter.hpp"

namespace fusewright::python {

struct HostedPipeline {
  Host host;
  Pipeline pipeline;
};

}  // namespace fusewright::python
