// The two halves of the reference backend.
#pragma once

#include <fusewright/backend.hpp>

namespace reference {
namespace fw = fusewright;

// What the kernel would cost on an imagined device. No kernel is refused.
fw::Price price_kernel(fw::Graph kernel, const fw::Target& target);

// Runs the plan node by node, by the host's reference semantics.
std::unique_ptr<fw::Executable> make_interpreter(fw::Graph plan);

}  // namespace reference
