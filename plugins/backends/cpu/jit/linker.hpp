// From object files to functions in this process.
#pragma once

#include <llvm-c/LLJIT.h>

#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace fusewright::cpu {

// Each object gets a library of its own, so names never clash. Thread-safe.
class Linker {
public:
  using Library = LLVMOrcJITDylibRef;

  Linker() = default;
  Linker(const Linker&) = delete;
  Linker& operator=(const Linker&) = delete;
  ~Linker();

  void define(const std::string& symbol, void* address);
  Library add(const std::string& object);
  // The first look-up in a library links it.
  void* find(Library library, const std::string& name);
  void remove(Library library) noexcept;

private:
  void start();
  Library empty_library();
  void* address_of(const char* symbol) const;
  static LLVMErrorRef resolve(LLVMOrcDefinitionGeneratorRef, void* self, LLVMOrcLookupStateRef*,
                              LLVMOrcLookupKind, Library library, LLVMOrcJITDylibLookupFlags,
                              LLVMOrcCLookupSet wanted, size_t count);

  std::mutex mutex_;
  LLVMOrcLLJITRef jit_ = nullptr;
  LLVMOrcExecutionSessionRef session_ = nullptr;
  std::map<std::string, void*> defined_;
  std::vector<Library> emptied_;  // The C API cannot delete a library, so they are used again.
  int libraries_ = 0;
  std::string reported_;  // Why the current look-up failed.
};

}  // namespace fusewright::cpu
