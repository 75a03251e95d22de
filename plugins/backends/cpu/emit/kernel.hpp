// Emits a kernel: one GroupFunction for each group that is not left to a library routine.
#pragma once

#include "schedule/kernel.hpp"

namespace fusewright::cpu {

class Builder;

// It gives the hints of the symbols that the code reads, each at its place.
Ints emit_kernel(Builder& builder, const Kernel& kernel);

}  // namespace fusewright::cpu
