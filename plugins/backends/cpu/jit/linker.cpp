#include "jit/linker.hpp"

#include <dlfcn.h>

#include "jit/support.hpp"

// Only kernels call SLEEF, so without this one reference the static linker would leave it out.
extern "C" double Sleef_sin_u10(double);

namespace fusewright::cpu {
namespace {

// The plugin is loaded locally, so SLEEF is not among the process's global symbols.
void* open_sleef() {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(&Sleef_sin_u10), &info) == 0) return RTLD_DEFAULT;
  return dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD);
}

struct Lookup {
  LLVMOrcExecutorAddress address = 0;
  std::string error;
};

void finish_lookup(LLVMErrorRef error, LLVMOrcCSymbolMapPairs found, size_t count, void* context) {
  auto& lookup = *static_cast<Lookup*>(context);
  lookup.error = take_error(error);
  if (count == 1) lookup.address = found[0].Sym.Address;
}

}  // namespace

Linker::~Linker() {
  if (jit_ != nullptr) take_error(LLVMOrcDisposeLLJIT(jit_));
}

void Linker::start() {
  initialise_targets();
  check(LLVMOrcCreateLLJIT(&jit_, nullptr), "start its JIT");
  session_ = LLVMOrcLLJITGetExecutionSession(jit_);
  const auto report = [](void* reported, LLVMErrorRef error) {
    *static_cast<std::string*>(reported) += take_error(error);
  };
  LLVMOrcExecutionSessionSetErrorReporter(session_, report, &reported_);
}

void Linker::define(const std::string& symbol, void* address) {
  const std::lock_guard lock(mutex_);
  defined_[symbol] = address;
}

void* Linker::address_of(const char* symbol) const {
  static void* const sleef = open_sleef();
  if (const auto found = defined_.find(symbol); found != defined_.end()) return found->second;
  void* address = dlsym(sleef, symbol);
  return address != nullptr ? address : dlsym(RTLD_DEFAULT, symbol);
}

// Runs inside `find`, under its lock. A symbol that stays undefined fails that look-up by name.
LLVMErrorRef Linker::resolve(LLVMOrcDefinitionGeneratorRef, void* self, LLVMOrcLookupStateRef*,
                             LLVMOrcLookupKind, Library library, LLVMOrcJITDylibLookupFlags scope,
                             LLVMOrcCLookupSet wanted, size_t count) {
  // The object's own references match all symbols. A caller's look-up must not find libc's.
  if (scope != LLVMOrcJITDylibLookupFlagsMatchAllSymbols) return nullptr;
  std::vector<LLVMOrcCSymbolMapPair> symbols;
  for (const LLVMOrcCLookupSetElement& symbol : std::span(wanted, count)) {
    void* address =
        static_cast<Linker*>(self)->address_of(LLVMOrcSymbolStringPoolEntryStr(symbol.Name));
    if (address == nullptr) continue;
    LLVMOrcRetainSymbolStringPoolEntry(symbol.Name);
    symbols.push_back({symbol.Name, {reinterpret_cast<uintptr_t>(address), {0, 0}}});
  }
  if (symbols.empty()) return nullptr;
  LLVMOrcMaterializationUnitRef unit = LLVMOrcAbsoluteSymbols(symbols.data(), symbols.size());
  LLVMErrorRef error = LLVMOrcJITDylibDefine(library, unit);
  if (error != nullptr) LLVMOrcDisposeMaterializationUnit(unit);
  return error;
}

Linker::Library Linker::empty_library() {
  if (!emptied_.empty()) {
    Library library = emptied_.back();
    emptied_.pop_back();
    return library;
  }
  emptied_.reserve(++libraries_);  // So that `remove` cannot fail.
  Library library =
      LLVMOrcExecutionSessionCreateBareJITDylib(session_, text("code", libraries_).c_str());
  LLVMOrcJITDylibAddGenerator(library,
                              LLVMOrcCreateCustomCAPIDefinitionGenerator(resolve, this, nullptr));
  return library;
}

Linker::Library Linker::add(const std::string& object) {
  const std::lock_guard lock(mutex_);
  if (jit_ == nullptr) start();
  Library library = empty_library();
  LLVMMemoryBufferRef buffer =
      LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "kernel");
  LLVMErrorRef error = LLVMOrcLLJITAddObjectFile(jit_, library, buffer);
  if (error != nullptr) emptied_.push_back(library);
  check(error, "load a kernel");
  return library;
}

void* Linker::find(Library library, const std::string& name) {
  const std::lock_guard lock(mutex_);
  reported_.clear();
  LLVMOrcCJITDylibSearchOrderElement order{library,
                                           LLVMOrcJITDylibLookupFlagsMatchExportedSymbolsOnly};
  LLVMOrcCLookupSetElement wanted{LLVMOrcLLJITMangleAndIntern(jit_, name.c_str()),
                                  LLVMOrcSymbolLookupFlagsRequiredSymbol};
  // The session has no threads of its own, so the look-up is over when this returns.
  Lookup lookup;
  LLVMOrcExecutionSessionLookup(session_, LLVMOrcLookupKindStatic, &order, 1, &wanted, 1,
                                finish_lookup, &lookup);
  if (lookup.address == 0) {
    internal_error("LLVM could not link '", name,
                   "': ", reported_.empty() ? lookup.error : reported_);
  }
  return reinterpret_cast<void*>(lookup.address);  // NOLINT(performance-no-int-to-ptr)
}

void Linker::remove(Library library) noexcept {
  const std::lock_guard lock(mutex_);
  LLVMErrorRef error = LLVMOrcJITDylibClear(library);
  if (error == nullptr) emptied_.push_back(library);
  LLVMConsumeError(error);
}

}  // namespace fusewright::cpu
