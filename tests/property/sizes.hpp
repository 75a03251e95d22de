// The sizes at which a graph with free extents is tried.
#pragma once

#include "random.hpp"

namespace property {

// The input whose extents, after a first one of 0, are the graph's symbols.
inline constexpr const char* kSizesInput = "sizes";

// The types of the inputs, for each size: the hints first, so that the program is tuned for them,
// and then primes, 0 and 1, and sizes that are equal and then unequal. Some may break a guard.
std::vector<std::vector<std::optional<fw::Type>>> sizes_to_try(fw::Graph graph);

// Whether the interpreter would take too long over the graph.
bool is_too_large(fw::Graph graph);

}  // namespace property
