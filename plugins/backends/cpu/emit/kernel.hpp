// Emits a kernel: one GroupFunction for each group that is not left to a library routine.
#pragma once

#include "schedule/kernel.hpp"

namespace fusewright::cpu {

class Builder;

void emit_kernel(Builder& builder, const Kernel& kernel);

}  // namespace fusewright::cpu
