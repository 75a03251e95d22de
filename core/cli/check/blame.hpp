// Finds where a wrong result comes from.
#pragma once

#include "cli/job.hpp"

namespace fusewright::cli {

// Names the first pass after which the interpreter's results differ from `expected`; or else the
// first kernel that differs from the interpreter when it runs alone.
std::string blame(const Job& job, const Tensors& inputs, const Tensors& expected, double tolerance);

}  // namespace fusewright::cli
