// Whether this processor runs a program's code, found without LLVM.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fusewright::cpu {

// "x86_64" or "aarch64", as a triple starts.
std::string_view host_architecture();

// Those of LLVM's features, such as "+avx2,-sse4a,+sha", that a kernel might use.
std::vector<std::string> instruction_sets_in(std::string_view features);
// False for a name that this release does not know.
bool host_has(std::string_view instruction_set);

// Its model, its instructions and its caches.
std::string processor_identity();

}  // namespace fusewright::cpu
