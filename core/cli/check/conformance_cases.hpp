// The graphs that `check-backend` runs.
#pragma once

#include <string>
#include <vector>

namespace fusewright::cli {

struct ConformanceCase {
  std::string row;
  // Statements of a .fwir file, with semicolons between them. $T stands for each element type in
  // turn; those for which the graph is invalid are left out. The value `y` is an output.
  std::string graph;
  bool exact = true;  // Every bit is defined.
  // NaN, infinities, subnormals and extreme integers give one result in any order of evaluation.
  bool takes_extremes = true;
  bool must_fail = false;
};

// An input whose name starts with `index` holds numbers from -3 to 2.
std::vector<ConformanceCase> conformance_cases();

}  // namespace fusewright::cli
