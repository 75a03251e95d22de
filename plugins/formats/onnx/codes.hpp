// The numbers by which ONNX files name element types and kinds of attribute.
#pragma once

#include <fusewright/types.hpp>
#include <optional>

namespace fusewright::onnx {

// The newest opset whose operators have been compared with their converters.
constexpr int64_t kNewestOpset = 29;
// A few later ones are read as that. An operator that changes nearly always gains a type, an
// attribute or an input, and whatever a converter does not know is refused.
constexpr int64_t kLastOpenedOpset = kNewestOpset + 10;
constexpr int32_t kExternalLocation = 1;

enum AttributeKind : int32_t {
  kUndefinedKind = 0,
  kFloatKind = 1,
  kIntKind = 2,
  kStringKind = 3,
  kTensorKind = 4,
  kGraphKind = 5,
  kFloatsKind = 6,
  kIntsKind = 7,
  kStringsKind = 8,
  kSparseTensorKind = 11,
  kTypeKind = 13,
};

// None for a type that Fusewright lacks.
std::optional<DType> find_dtype(int64_t code);
// Fails for a type that Fusewright lacks.
DType dtype_of_code(int64_t code);
std::string name_of_code(int64_t code);
int32_t code_of(DType dtype);

}  // namespace fusewright::onnx
