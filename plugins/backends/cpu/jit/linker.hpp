// From object files to an image. It is our own so that the result can be saved, and loaded with
// no LLVM; it knows only what LLVM emits for position-independent code in the small model.
#pragma once

#include <span>
#include <string_view>

#include "runtime/code.hpp"

namespace fusewright::cpu {

// They are for x86-64 or AArch64, whichever this computer is. Each may call those before it, and
// the image lists the functions of the last.
Image link_objects(std::span<const std::string_view> objects);

}  // namespace fusewright::cpu
