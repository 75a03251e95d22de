#include "jit/compiler.hpp"

#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include "jit/support.hpp"

namespace fusewright::cpu {
namespace {

// Kernels arrive vectorised and unrolled, so it is enough to put variables in registers, share
// what repeats and hoist what does not change.
constexpr const char* kPasses =
    "function(sroa,early-cse,simplifycfg,loop-mssa(loop-rotate,licm),instsimplify,early-cse,adce,"
    "simplifycfg)";

// Collects a context's errors while it lives. Without a handler, LLVM exits on the first.
class Diagnostics {
public:
  explicit Diagnostics(LLVMContextRef context) : context_(context) {
    LLVMContextSetDiagnosticHandler(context, record, &errors_);
  }
  Diagnostics(const Diagnostics&) = delete;
  Diagnostics& operator=(const Diagnostics&) = delete;
  ~Diagnostics() { LLVMContextSetDiagnosticHandler(context_, nullptr, nullptr); }

  const std::string& errors() const { return errors_; }

private:
  static void record(LLVMDiagnosticInfoRef info, void* errors) {
    if (LLVMGetDiagInfoSeverity(info) != LLVMDSError) return;
    *static_cast<std::string*>(errors) += take_message(LLVMGetDiagInfoDescription(info));
  }

  LLVMContextRef context_;
  std::string errors_;
};

void optimise(LLVMModuleRef module, LLVMTargetMachineRef target) {
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(target);
  LLVMSetModuleDataLayout(module, layout);
  LLVMDisposeTargetData(layout);

  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(module, kPasses, target, options);
  LLVMDisposePassBuilderOptions(options);
  check(error, "optimise a kernel");
}

}  // namespace

void initialise_targets() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeX86AsmParser();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    LLVMInitializeAArch64AsmParser();
  });
}

void Compiler::verify(LLVMModuleRef module) {
  char* message = nullptr;
  const bool broken = LLVMVerifyModule(module, LLVMReturnStatusAction, &message) != 0;
  const std::string problems = take_message(message);
  if (broken) internal_error("a generated kernel is not valid LLVM IR: ", problems.substr(0, 2000));
}

Compiler::Target Compiler::borrow_target() {
  const std::lock_guard lock(mutex_);
  if (!idle_.empty()) {
    Target target = std::move(idle_.back());
    idle_.pop_back();
    return target;
  }
  initialise_targets();
  LLVMTargetRef family = nullptr;
  char* message = nullptr;
  if (LLVMGetTargetFromTriple(machine_.triple.c_str(), &family, &message) != 0) {
    internal_error("LLVM cannot generate code for ", machine_.triple, ": ", take_message(message));
  }
  return {LLVMCreateTargetMachine(family, machine_.triple.c_str(), machine_.cpu.c_str(),
                                  machine_.features.c_str(), LLVMCodeGenLevelDefault, LLVMRelocPIC,
                                  LLVMCodeModelSmall),
          LLVMDisposeTargetMachine};
}

std::string Compiler::emit(LLVMModuleRef module, LLVMCodeGenFileType type) {
  if (machine_.triple != LLVMGetTarget(module)) {
    internal_error("a kernel for ", LLVMGetTarget(module), " went to a JIT for ", machine_.triple);
  }
  Target target = borrow_target();
  Diagnostics diagnostics(LLVMGetModuleContext(module));
  optimise(module, target.get());

  char* message = nullptr;
  LLVMMemoryBufferRef buffer = nullptr;
  const bool failed =
      LLVMTargetMachineEmitToMemoryBuffer(target.get(), module, type, &message, &buffer) != 0;
  std::string output = take_buffer(buffer);
  if (failed || !diagnostics.errors().empty()) {
    internal_error("LLVM could not compile a kernel: ", take_message(message),
                   diagnostics.errors());
  }
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(target));
  return output;
}

}  // namespace fusewright::cpu
