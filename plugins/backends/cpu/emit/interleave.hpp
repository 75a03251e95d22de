// Stores the copies of a jam as one run, where their lanes take turns in memory, as in upsampling.
#pragma once

#include "emit/values.hpp"

namespace fusewright::cpu {

// `copies` hold the values of the scope's lanes. The first lane of the first belongs at `address`.
void store_interleaved(Builder& builder, const ValueEmitter::Scope& scope, DType dtype, Val address,
                       std::vector<Val> copies);

}  // namespace fusewright::cpu
