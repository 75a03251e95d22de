// The parts of kernels that are written in C++. Saved programs call them by name, so a name keeps
// its arguments and its meaning for good: a change needs a new one.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace fusewright::cpu {

// Stands for a whole group, and runs one of its chunks.
using Routine = void (*)(std::span<const int64_t> arguments, void* const* buffers, void* scratch,
                         int64_t chunk, int64_t chunks);

// Fails if there is none of that name, with that many arguments.
Routine routine_named(std::string_view name, size_t argument_count);

// A function that generated code calls. Null if there is none of that name.
const void* helper_named(std::string_view name);

}  // namespace fusewright::cpu
