// Extents as Python sees them: an int where the value is the same in every run, else an Extent.
#pragma once

#include "handles.hpp"

namespace fusewright::python {

using HeldExtent = Held<Extent>;

nb::object to_python(const HeldExtent& extent);

// From an Extent, or from any integer that fits in 64 bits.
std::optional<Extent> to_extent(nb::handle object);
Extents to_extents(nb::handle items, const char* what);

}  // namespace fusewright::python
