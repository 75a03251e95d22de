// From a module to machine code.
#pragma once

#include <llvm-c/TargetMachine.h>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "jit/machine.hpp"

namespace fusewright::cpu {

class Compiler {
public:
  explicit Compiler(Machine machine) : machine_(std::move(machine)) {}

  static void verify(LLVMModuleRef module);
  // Optimises a verified module in place. Threads may call it at once, on different contexts.
  std::string emit(LLVMModuleRef module, LLVMCodeGenFileType type);

private:
  using Target = std::unique_ptr<LLVMOpaqueTargetMachine, void (*)(LLVMTargetMachineRef)>;

  Target borrow_target();

  Machine machine_;
  std::mutex mutex_;
  std::vector<Target>
      idle_;  // Each takes a millisecond to set up, and serves one thread at a time.
};

}  // namespace fusewright::cpu
