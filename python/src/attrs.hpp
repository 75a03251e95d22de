// Attributes, labels, options and reports as Python dictionaries.
#pragma once

#include "interpreter.hpp"

namespace fusewright::python {

// A copy. Tensors become read-only arrays.
nb::dict to_dict(AttrsView attrs);

// Takes a bool, a number, a string, an element type, an array, or a sequence of numbers or
// strings. None removes the entry.
void set_attr(const AttrsRef& attrs, const std::string& name, nb::handle value);

Attrs to_attrs(const nb::dict& entries);

}  // namespace fusewright::python
