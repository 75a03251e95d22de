#include "codes.hpp"

#include <algorithm>

namespace fusewright::onnx {
namespace {

// By code. The types that Fusewright has go by its own names.
constexpr std::array<const char*, 29> kTypeNames{
    "undefined",      "float32",    "uint8",          "int8",       "uint16",    "int16",
    "int32",          "int64",      "string",         "bool",       "float16",   "float64",
    "uint32",         "uint64",     "complex64",      "complex128", "bfloat16",  "float8e4m3fn",
    "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",      "float4e2m1",
    "float8e8m0",     "uint2",      "int2",           "float6e2m3", "float6e3m2"};

}  // namespace

std::string name_of_code(int64_t code) {
  if (code < 0 || code >= std::ssize(kTypeNames)) return text("number ", code);
  return kTypeNames[code];
}

std::optional<DType> find_dtype(int64_t code) {
  const fw_dtype dtype = fw_dtype_from_name(name_of_code(code).c_str());
  if (dtype == 0) return std::nullopt;
  return static_cast<DType>(dtype);
}

DType dtype_of_code(int64_t code) {
  const std::optional<DType> dtype = find_dtype(code);
  if (!dtype) fail("the element type ", name_of_code(code), " is not supported");
  return *dtype;
}

int32_t code_of(DType dtype) {
  const std::string_view name = name_of(dtype);
  return static_cast<int32_t>(std::ranges::find(kTypeNames, name) - kTypeNames.begin());
}

}  // namespace fusewright::onnx
