// What each op of the format means, in primitives.
#pragma once

#include "kernel.hpp"

namespace fusewright::kernel_codec {

struct Rule {
  std::string_view name;
  size_t least_operands;
  size_t most_operands;
  Value (*build)(const Op& op, const Values& operands);
  // Its operands broadcast, so an inline constant may stay at rank 0.
  bool elementwise = false;
};

// Null if the format has no such op.
const Rule* find_rule(std::string_view name);

// The primitive that is exactly this element-wise op of the format, and the reverse; or null.
const char* primitive_for(std::string_view op);
const char* op_for(std::string_view primitive);

// Gives plain operands the tiling of the FRACTAL_NZ operands that they are combined with.
Values align_layouts(const Op& op, Values operands);

}  // namespace fusewright::kernel_codec
