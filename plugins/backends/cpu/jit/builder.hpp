// One LLVM module under construction. Whatever is not here is done with LLVM's C API on ir().
// One lane always means a scalar type, never a vector of one.
#pragma once

#include <llvm-c/Core.h>

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "jit/machine.hpp"

namespace fusewright::cpu {

using Val = LLVMValueRef;
using Ty = LLVMTypeRef;

class Builder {
public:
  using Emitter = std::function<void(Builder&)>;

  explicit Builder(const Machine& machine);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  const Machine& machine() const { return machine_; }
  LLVMContextRef context() const { return context_; }
  LLVMModuleRef module() const { return module_; }
  LLVMBuilderRef ir() const { return ir_; }

  // Adds a function that may use the machine's widest vectors, and moves to its entry block.
  Val begin_function(const std::string& name, Ty result, const std::vector<Ty>& parameters);

  Ty int_type(int bits) const { return LLVMIntTypeInContext(context_, bits); }
  Ty pointer_type() const { return LLVMPointerTypeInContext(context_, 0); }
  Ty void_type() const { return LLVMVoidTypeInContext(context_); }
  Val index(int64_t value) const { return LLVMConstInt(int_type(64), value, 1); }

  Val splat(Val scalar, int lanes);
  // Picks lanes of `a`, then of `b`, which may be null; -1 picks poison. Scalars count as one lane.
  Val shuffle(Val a, Val b, const std::vector<int>& mask);
  // `name` has no type suffix: "llvm.fma".
  Val intrinsic(const char* name, const std::vector<Ty>& overloads,
                const std::vector<Val>& arguments);
  // Calls a function of this module, a helper of runtime/routines.hpp, or one of libc, libm or
  // SLEEF.
  Val call(const char* symbol, Ty result, const std::vector<Val>& arguments);
  // Calls a function that has a module of its own, and no result. `symbol` must determine its code.
  // `body` may run later, for that module and its function, so it must own what it refers to.
  void call_subroutine(const std::string& symbol, const std::vector<Val>& arguments,
                       const std::function<void(Builder&, Val)>& body);
  const std::map<std::string, Emitter>& subroutines() const { return subroutines_; }
  // An alloca in the entry block of the current function.
  Val stack_slot(Ty type);
  // Sets an attribute, such as "noalias", on a parameter, or by default on the function itself.
  void add_attribute(Val function, const std::string& name, int parameter = -1);

private:
  Machine machine_;
  LLVMContextRef context_;
  LLVMModuleRef module_;
  LLVMBuilderRef ir_;
  std::map<std::string, Emitter> subroutines_;
};

int lanes_of(Val value);
Ty with_lanes(Ty scalar, int lanes);

}  // namespace fusewright::cpu
