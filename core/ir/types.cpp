// The version, errors and element types.
#include <fusewright/c/types.h>

#include <array>
#include <cstring>
#include <new>
#include <string>

struct fw_error {
  fw_error_kind kind;
  std::string message;
};

namespace {

struct ElementType {
  const char* name;
  size_t bytes;
};

// Indexed by fw_dtype.
constexpr std::array<ElementType, 16> kElementTypes{{
    {nullptr, 0},
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex64", 8},
    {"complex128", 16},
}};

const ElementType& element_type(fw_dtype dtype) {
  const auto index = static_cast<size_t>(dtype);
  return kElementTypes[index < kElementTypes.size() ? index : 0];
}

// Stands in for an error that there is no memory to make. Its text is too short to be allocated.
fw_error* out_of_memory() {
  static fw_error error{FW_ERROR_INPUT, "out of memory"};
  return &error;
}

}  // namespace

const char* fw_version() { return FUSEWRIGHT_VERSION; }

fw_error* fw_error_new(fw_error_kind kind, const char* message) {
  try {
    return new fw_error{kind, message != nullptr ? message : ""};
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  }
}

fw_error_kind fw_error_get_kind(const fw_error* error) { return error->kind; }
const char* fw_error_message(const fw_error* error) { return error->message.c_str(); }

void fw_error_free(fw_error* error) {
  if (error != out_of_memory()) delete error;
}

const char* fw_dtype_name(fw_dtype dtype) { return element_type(dtype).name; }
size_t fw_dtype_bytes(fw_dtype dtype) { return element_type(dtype).bytes; }

fw_dtype fw_dtype_from_name(const char* name) {
  for (fw_dtype dtype = FW_BOOL; name != nullptr && dtype <= FW_COMPLEX128; ++dtype) {
    if (std::strcmp(name, fw_dtype_name(dtype)) == 0) return dtype;
  }
  return 0;
}
