#include "jit/builder.hpp"

#include <cstring>

#include "jit/support.hpp"

namespace fusewright::cpu {
namespace {

// The C API takes arrays that it only reads as pointers to non-const.
template <class T>
T* items(const std::vector<T>& list) {
  return const_cast<T*>(list.data());
}

Val as_vector(Builder& builder, Val value) {
  if (LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind) return value;
  Val empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(value), 1));
  return LLVMBuildInsertElement(builder.ir(), empty, value, builder.index(0), "");
}

}  // namespace

int lanes_of(Val value) {
  Ty type = LLVMTypeOf(value);
  if (LLVMGetTypeKind(type) != LLVMVectorTypeKind) return 1;
  return static_cast<int>(LLVMGetVectorSize(type));
}

Ty with_lanes(Ty scalar, int lanes) { return lanes == 1 ? scalar : LLVMVectorType(scalar, lanes); }

Builder::Builder(const Machine& machine)
    : machine_(machine),
      context_(LLVMContextCreate()),
      module_(LLVMModuleCreateWithNameInContext("kernel", context_)),
      ir_(LLVMCreateBuilderInContext(context_)) {
  LLVMSetTarget(module_, machine.triple.c_str());
  // Loads and allocas take their default alignment from the layout as they are built.
  LLVMSetDataLayout(module_, "e-m:e-i64:64-i128:128-n8:16:32:64-S128");
}

Builder::~Builder() {
  LLVMDisposeBuilder(ir_);
  LLVMDisposeModule(module_);
  LLVMContextDispose(context_);
}

Val Builder::begin_function(const std::string& name, Ty result, const std::vector<Ty>& parameters) {
  if (LLVMGetNamedFunction(module_, name.c_str()) != nullptr) {
    internal_error("the module already has a function '", name, "'");
  }
  Ty type = LLVMFunctionType(result, items(parameters), parameters.size(), 0);
  Val function = LLVMAddFunction(module_, name.c_str(), type);
  add_attribute(function, "nounwind");
  if (machine_.is_x86()) {
    const std::string bits = std::to_string(machine_.vector_bytes * 8);
    LLVMAddTargetDependentFunctionAttr(function, "prefer-vector-width", bits.c_str());
    LLVMAddTargetDependentFunctionAttr(function, "min-legal-vector-width", bits.c_str());
  }
  // A frame larger than the guard page must not step over it.
  LLVMAddTargetDependentFunctionAttr(function, "probe-stack", "inline-asm");
  LLVMPositionBuilderAtEnd(ir_, LLVMAppendBasicBlockInContext(context_, function, "entry"));
  return function;
}

void Builder::add_attribute(Val function, const std::string& name, int parameter) {
  const unsigned kind = LLVMGetEnumAttributeKindForName(name.data(), name.size());
  if (kind == 0) internal_error("LLVM has no attribute '", name, "'");
  const int place = parameter < 0 ? LLVMAttributeFunctionIndex : parameter + 1;
  LLVMAddAttributeAtIndex(function, place, LLVMCreateEnumAttribute(context_, kind, 0));
}

Val Builder::splat(Val scalar, int lanes) {
  if (lanes == 1) return scalar;
  if (LLVMIsConstant(scalar) != 0) {
    return LLVMConstVector(std::vector<Val>(lanes, scalar).data(), lanes);
  }
  return shuffle(scalar, nullptr, std::vector<int>(lanes, 0));
}

Val Builder::shuffle(Val a, Val b, const std::vector<int>& mask) {
  a = as_vector(*this, a);
  b = b != nullptr ? as_vector(*this, b) : LLVMGetPoison(LLVMTypeOf(a));
  if (LLVMTypeOf(a) != LLVMTypeOf(b)) internal_error("a shuffle's operands differ in type");
  const int available = lanes_of(a);
  if (mask.size() == 1 && mask[0] >= 0) {
    return LLVMBuildExtractElement(ir_, mask[0] < available ? a : b, index(mask[0] % available),
                                   "");
  }
  if (mask.size() == 1) return LLVMGetPoison(LLVMGetElementType(LLVMTypeOf(a)));
  std::vector<Val> picks;
  picks.reserve(mask.size());
  for (const int lane : mask) {
    picks.push_back(lane < 0 ? LLVMGetPoison(int_type(32)) : LLVMConstInt(int_type(32), lane, 0));
  }
  return LLVMBuildShuffleVector(ir_, a, b, LLVMConstVector(picks.data(), picks.size()), "");
}

Val Builder::intrinsic(const char* name, const std::vector<Ty>& overloads,
                       const std::vector<Val>& arguments) {
  const unsigned id = LLVMLookupIntrinsicID(name, std::strlen(name));
  if (id == 0) internal_error("LLVM has no intrinsic '", name, "'");
  if ((LLVMIntrinsicIsOverloaded(id) != 0) == overloads.empty()) {
    internal_error("wrong overload types for '", name, "'");
  }
  Val function = LLVMGetIntrinsicDeclaration(module_, id, items(overloads), overloads.size());
  return LLVMBuildCall2(ir_, LLVMGlobalGetValueType(function), function, items(arguments),
                        arguments.size(), "");
}

Val Builder::call(const char* symbol, Ty result, const std::vector<Val>& arguments) {
  std::vector<Ty> parameters;
  parameters.reserve(arguments.size());
  for (Val argument : arguments) parameters.push_back(LLVMTypeOf(argument));
  Ty type = LLVMFunctionType(result, parameters.data(), parameters.size(), 0);
  Val function = LLVMGetNamedFunction(module_, symbol);
  if (function == nullptr) {
    function = LLVMAddFunction(module_, symbol, type);
    add_attribute(function, "nounwind");
  } else if (LLVMGlobalGetValueType(function) != type) {
    internal_error("'", symbol, "' is called with two different signatures");
  }
  return LLVMBuildCall2(ir_, type, function, items(arguments), arguments.size(), "");
}

void Builder::call_subroutine(const std::string& symbol, const std::vector<Val>& arguments,
                              const std::function<void(Builder&, Val)>& body) {
  call(symbol.c_str(), void_type(), arguments);
  std::vector<int> widths;  // 0 for a pointer.
  widths.reserve(arguments.size());
  for (Val argument : arguments) {
    Ty type = LLVMTypeOf(argument);
    widths.push_back(type == pointer_type() ? 0 : static_cast<int>(LLVMGetIntTypeWidth(type)));
  }
  subroutines_.try_emplace(symbol, [symbol, widths, body](Builder& own) {
    std::vector<Ty> parameters;
    parameters.reserve(widths.size());
    for (const int width : widths)
      parameters.push_back(width == 0 ? own.pointer_type() : own.int_type(width));
    body(own, own.begin_function(symbol, own.void_type(), parameters));
    LLVMBuildRetVoid(own.ir());
  });
}

Val Builder::stack_slot(Ty type) {
  Val function = LLVMGetBasicBlockParent(LLVMGetInsertBlock(ir_));
  LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(function);
  LLVMBuilderRef at_entry = LLVMCreateBuilderInContext(context_);
  LLVMPositionBuilder(at_entry, entry, LLVMGetFirstInstruction(entry));
  Val slot = LLVMBuildAlloca(at_entry, type, "");
  LLVMDisposeBuilder(at_entry);
  return slot;
}

}  // namespace fusewright::cpu
