// What the parts of the JIT share: LLVM's strings and errors as C++ values.
#pragma once

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>

#include <fusewright/types.hpp>
#include <string>

namespace fusewright::cpu {

// Generated code is wrong, or LLVM cannot do what it should: never the user's mistake.
template <class... Parts>
[[noreturn, gnu::cold]] void internal_error(const Parts&... parts) {
  throw Error(ErrorKind::Internal, text(parts...));
}

// Each of these frees its argument, and gives an empty string for null.
inline std::string take_message(char* message) {
  std::string copy = message != nullptr ? message : "";
  LLVMDisposeMessage(message);
  return copy;
}

inline std::string take_error(LLVMErrorRef error) {
  if (error == nullptr) return {};
  char* message = LLVMGetErrorMessage(error);
  std::string copy = message;
  LLVMDisposeErrorMessage(message);
  return copy;
}

inline std::string take_buffer(LLVMMemoryBufferRef buffer) {
  if (buffer == nullptr) return {};
  std::string copy(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
  LLVMDisposeMemoryBuffer(buffer);
  return copy;
}

inline void check(LLVMErrorRef error, const char* action) {
  if (error != nullptr) internal_error("LLVM could not ", action, ": ", take_error(error));
}

// Registers the x86 and AArch64 code generators, once.
void initialise_targets();

}  // namespace fusewright::cpu
