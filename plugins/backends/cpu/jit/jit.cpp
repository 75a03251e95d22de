#include "jit/jit.hpp"

#include "jit/builder.hpp"
#include "jit/compiler.hpp"
#include "jit/linker.hpp"
#include "jit/support.hpp"

namespace fusewright::cpu {
namespace {

class LinkedCode final : public Code {
public:
  LinkedCode(std::shared_ptr<Linker> linker, const std::string& object)
      : linker_(std::move(linker)), library_(linker_->add(object)) {}
  LinkedCode(const LinkedCode&) = delete;
  LinkedCode& operator=(const LinkedCode&) = delete;
  ~LinkedCode() override { linker_->remove(library_); }

  void* function(const std::string& name) const override { return linker_->find(library_, name); }

private:
  std::shared_ptr<Linker> linker_;
  Linker::Library library_;
};

}  // namespace

Jit::Jit(Machine machine)
    : machine_(std::move(machine)),
      compiler_(std::make_shared<Compiler>(machine_)),
      linker_(std::make_shared<Linker>()) {}

void Jit::define(const std::string& symbol, void* address) { linker_->define(symbol, address); }

std::string Jit::compile(Builder& builder) const {
  Compiler::verify(builder.module());
  return compiler_->emit(builder.module(), LLVMObjectFile);
}

std::string Jit::assembly(Builder& builder) const {
  Compiler::verify(builder.module());
  return compiler_->emit(builder.module(), LLVMAssemblyFile);
}

std::shared_ptr<Code> Jit::load(const std::string& object) {
  if (!machine_.runs_here) {
    fail("this computer cannot run code for ", machine_.cpu, " (", machine_.triple, ")");
  }
  return std::make_shared<LinkedCode>(linker_, object);
}

}  // namespace fusewright::cpu
