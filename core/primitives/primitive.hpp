// What defines a primitive: its class, its type rule and its reference semantics.
// docs/primitives.md is the contract.
#pragma once

#include <fusewright/graph.hpp>

namespace fusewright::core {

using Tensors = std::vector<Tensor>;
using Types = std::vector<SymbolicType>;

// A set of element types.
using TypeSet = uint8_t;
inline constexpr TypeSet kBool = 1;
inline constexpr TypeSet kIntegers = 2;
inline constexpr TypeSet kFloats = 4;
inline constexpr TypeSet kComplex = 8;
inline constexpr TypeSet kNumbers = kIntegers | kFloats;
inline constexpr TypeSet kOrdered = kNumbers | kBool;
inline constexpr TypeSet kAllTypes = kOrdered | kComplex;

// Throws unless `dtype` is in the set. `what` is "the operand", for example.
void require_type(DType dtype, TypeSet allowed, const char* what);
Extents broadcast_together(const Extents& a, const Extents& b);

// A type rule's view of a new node. Reading an attribute stores it in canonical form, and one that
// the rule never reads is unknown. A symbolic extent of an operand is always 2 or more.
class Signature {
public:
  Signature(std::span<const SymbolicType* const> operands, AttrsView given, AttrsRef stored)
      : operands_(operands), given_(given), stored_(stored) {}

  size_t operand_count() const { return operands_.size(); }
  const SymbolicType& operand(size_t index) const { return *operands_[index]; }
  // The element type that the operands from `first` up to `end` must share.
  DType common_dtype(size_t first = 0, size_t end = SIZE_MAX) const;

  // A flag is false unless given.
  bool flag(const char* name) const;
  int64_t integer(const char* name, std::optional<int64_t> fallback = {}) const;
  int64_t axis(size_t rank, std::optional<int64_t> fallback = {}) const;
  // Without repeats, in the order given.
  Ints axis_list(const char* name, size_t rank) const;
  // "axes", sorted.
  Ints axes(size_t rank) const;
  // One integer for each of `count` axes, none below `least`.
  Ints per_axis(const char* name, size_t count, int64_t least,
                std::optional<int64_t> fallback = {}) const;
  // Likewise, but they may be symbolic.
  Extents extents_per_axis(const char* name, size_t count, int64_t least,
                           std::optional<int64_t> fallback = {}) const;
  Extent extent(const char* name) const;
  Extents shape(const char* name = "shape") const;
  DType dtype(const char* name) const;
  std::string choice(const char* name, std::initializer_list<const char*> options,
                     const char* fallback = nullptr) const;
  Tensor tensor(const char* name) const;
  // Replaces what was read by a more canonical form.
  void store(const char* name, const Ints& value) const { stored_.set(name, value); }
  void store(const char* name, const Extents& value) const { stored_.set(name, value); }

private:
  std::span<const SymbolicType* const> operands_;
  AttrsView given_;
  AttrsRef stored_;
};

struct Primitive;

// A node with its operands' values. The operands have the right types, and the result is not empty.
struct Evaluation {
  const Primitive& primitive;
  const Tensors& operands;
  AttrsView attrs;
  const Type& result;
};

union Lane;
// Overwrites `a` with its results. `bits` is the width of the element type.
using LaneKernel = void (*)(Lane* a, const Lane* b, size_t count, uint64_t bits);

// An element-wise primitive on each kind of lane; null where it takes no such type.
struct LaneKernels {
  LaneKernel floats = nullptr;
  LaneKernel signed_integers = nullptr;
  LaneKernel unsigned_integers = nullptr;  // Also bool.
};

struct Arity {
  size_t least;
  size_t most;
};

using ComplexRecipe = Value (*)(const Values& operands, AttrsView attrs);

struct Primitive {
  const char* name;
  OpClass op_class;
  Arity arity;
  TypeSet types;  // Of the first operand.
  Types (*infer)(const Signature& node);
  Tensors (*evaluate)(const Evaluation& node);
  // If set, complex values are taken too, and give the node the recipe class.
  ComplexRecipe on_complex = nullptr;
  LaneKernels kernels{};
};

// Null if there is none of that name.
const Primitive* find_primitive(std::string_view name);
Types infer_types(const Primitive& primitive, std::span<const SymbolicType* const> operands,
                  AttrsView given, AttrsRef stored);

// One file defines each class.
std::vector<Primitive> source_primitives();
std::vector<Primitive> elementwise_primitives();
std::vector<Primitive> movement_primitives();
std::vector<Primitive> reduction_primitives();
std::vector<Primitive> contraction_primitives();

// How many windows of `size` elements fit along an axis; shared by Window and Conv.
Extent window_positions(Extent extent, Extent size, int64_t stride, int64_t dilation);
// The length of `count` elements set `step` apart. Throws if it is beyond the limits.
Extent dilated_extent(Extent count, int64_t step);

}  // namespace fusewright::core
