// Ports in messages.
#pragma once

#include <fusewright/format.hpp>

#include "common/spelling.hpp"

namespace fusewright::core {

// Such as "float32[batch, ?, 384]".
inline std::string describe(const Port& port) {
  const std::string dtype = port.dtype ? name_of(*port.dtype) : "any type";
  if (!port.shape) return dtype + " of any shape";
  Names extents;
  for (size_t axis = 0; axis < port.shape->size(); ++axis) {
    const int64_t extent = (*port.shape)[axis];
    const bool named = axis < port.dim_names.size() && !port.dim_names[axis].empty();
    const std::string free = named ? port.dim_names[axis] : "?";
    extents.push_back(extent >= 0 ? text(extent) : free);
  }
  return text(dtype, '[', join(extents), ']');
}

}  // namespace fusewright::core
