// From an object file to an image. It is our own so that the result can be saved, and loaded with
// no LLVM; it knows only what LLVM emits for position-independent code in the small model.
#pragma once

#include <string_view>

#include "runtime/code.hpp"

namespace fusewright::cpu {

// The object is for x86-64 or AArch64, whichever this computer is.
Image link_object(std::string_view object);

}  // namespace fusewright::cpu
