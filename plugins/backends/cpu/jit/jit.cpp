#include "jit/jit.hpp"

#include "jit/builder.hpp"
#include "jit/compiler.hpp"
#include "jit/linker.hpp"
#include "jit/support.hpp"

namespace fusewright::cpu {

Jit::Jit(Machine machine)
    : machine_(std::move(machine)), compiler_(std::make_shared<Compiler>(machine_)) {}

std::string Jit::compile(Builder& builder) const {
  Compiler::verify(builder.module());
  return compiler_->emit(builder.module(), LLVMObjectFile);
}

std::string Jit::assembly(Builder& builder) const {
  Compiler::verify(builder.module());
  return compiler_->emit(builder.module(), LLVMAssemblyFile);
}

std::shared_ptr<Code> Jit::load(const std::string& object) const {
  if (!machine_.runs_here) {
    fail("this computer cannot run code for ", machine_.cpu, " (", machine_.triple, ")");
  }
  const std::string_view alone = object;
  return std::make_shared<Code>(link_objects({&alone, 1}));
}

}  // namespace fusewright::cpu
