#pragma once

#include <string>

namespace fusewright::expander {

// Runs the executable, with no shell and no arguments, on `input`, and gives what it prints.
// If it cannot start, fails, floods its output or overruns the time, that is an Error with the
// cause. Nothing that it started is left running.
std::string run_child(const std::string& executable, const std::string& input, double seconds);

}  // namespace fusewright::expander
