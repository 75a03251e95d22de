// Compiles functions to machine code with NVRTC, which needs no device.
#pragma once

#include "print/kernel.hpp"
#include "runtime/system.hpp"

namespace fusewright::cuda {

struct Compiler {
  CodeCache cache;
  bool fast_math = false;
  // If it is not empty, each function's source, PTX and use of resources are written there.
  std::string dump_folder;

  // A cubin for each function.
  std::vector<std::string> compile(const std::vector<Function>& functions, int architecture) const;
};

// The names under which a library of the toolkit may be found, such as "libnvrtc.so".
std::vector<std::string> toolkit_names(const std::string& library);

}  // namespace fusewright::cuda
