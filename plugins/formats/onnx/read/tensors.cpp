#include "read/tensors.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <filesystem>

#include "codes.hpp"
#include "narrow.hpp"

namespace fusewright::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores raw data little-endian");

constexpr int64_t kMostDensifiedBytes = int64_t{1} << 31;

Type stored_type(int32_t code, const google::protobuf::RepeatedField<int64_t>& dims) {
  Type type{dtype_of_code(code), Shape(dims.begin(), dims.end())};
  int64_t bytes = bytes_of(type.dtype);
  for (const int64_t extent : type.shape) {
    if (extent < 0) fail("the shape ", type.shape, " has a negative dimension");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(extent, 1), &bytes))
      fail("the shape ", type.shape, " is too large: its size overflows 64 bits");
  }
  return type;
}

void expect_bytes(const Type& type, uint64_t bytes) {
  if (bytes != static_cast<uint64_t>(type.bytes()))
    fail("it holds ", bytes, " bytes, but ", type, " needs ", type.bytes());
}

// Files may spell true as any byte but 0.
Tensor copy_of_bytes(const Type& type, const void* bytes) {
  Tensor tensor(type);
  if (type.bytes() > 0) std::memcpy(tensor.data(), bytes, type.bytes());
  if (type.dtype == DType::Bool)
    for (uint8_t& byte : std::span(tensor.data<uint8_t>(), type.bytes())) byte = byte != 0 ? 1 : 0;
  return tensor;
}

Tensor from_file(const Type& type, const std::string& path, uint64_t offset) {
  if (type.bytes() == 0) return Tensor(type);
  Tensor mapped = Tensor::map(type, path, offset);
  return type.dtype == DType::Bool ? copy_of_bytes(type, mapped.data()) : mapped;
}

uint64_t parse_count(const proto::Tensor::Entry& entry) {
  const std::string& digits = entry.value();
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
  if (error != std::errc() || end != digits.data() + digits.size())
    fail("the ", entry.key(), " of its external data is '", digits, "', not a number of bytes");
  return count;
}

struct DataFile {
  std::string path;
  uint64_t size = 0;
};

bool lies_in(const std::filesystem::path& file, const std::filesystem::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

// Links are followed as far as the model's folder, or that of the file which the model's own link
// leads to. A download cache keeps both files there, under other names.
DataFile find_beside(const std::string& model, const std::string& location) {
  namespace fs = std::filesystem;
  if (location.empty() || location.find('\0') != std::string::npos)
    fail("its external data has no valid location");
  const std::string subject = text("its external data '", location, "'");
  if (location.starts_with('/') || ('/' + location + '/').find("/../") != std::string::npos)
    fail(subject, " is absolute or has '..', and so may lie outside the model's folder");
  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model, error).parent_path(), error);
  const fs::path real_folder = fs::canonical(model, error).parent_path();
  const fs::path file = fs::canonical(folder / location, error);
  if (error) fail(subject, " is missing; it belongs in the model's folder");
  if (!lies_in(file, folder) && !lies_in(file, real_folder))
    fail(subject, " is behind a symbolic link that leads outside the model's folder; ",
         "copy the file itself there");
  const uint64_t size = fs::file_size(file, error);
  if (error) fail(subject, " is not a regular file");
  return {file, size};
}

Tensor from_external_data(const Type& type, const proto::Tensor& tensor, const std::string& model) {
  std::string location;
  uint64_t offset = 0;
  for (const proto::Tensor::Entry& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = parse_count(entry);
    if (entry.key() == "length") expect_bytes(type, parse_count(entry));
  }
  const DataFile file = find_beside(model, location);
  if (offset > file.size || file.size - offset < static_cast<uint64_t>(type.bytes()))
    fail(type, " needs ", type.bytes(), " bytes at offset ", offset, " of '", location,
         "', which has only ", file.size);
  return from_file(type, file.path, offset);
}

// Each entry of a typed list holds an element, or one part of a complex one, in its low bytes.
template <class Entry>
Tensor from_list(const Type& type, const google::protobuf::RepeatedField<Entry>& list) {
  const int64_t parts = is_complex(type.dtype) ? 2 : 1;
  if (list.size() != type.elements() * parts)
    fail("it holds ", list.size(), " values, but the size of ", type, " is ",
         type.elements() * parts);
  Tensor tensor(type);
  const int64_t width = bytes_of(type.dtype) / parts;
  auto* next = tensor.data<uint8_t>();
  for (Entry entry : list) {
    if (type.dtype == DType::Bool) entry = entry != 0 ? 1 : 0;
    std::memcpy(next, &entry, width);
    next += width;
  }
  return tensor;
}

Tensor from_typed_list(const Type& type, const proto::Tensor& tensor) {
  switch (type.dtype) {
    case DType::Float32:
    case DType::Complex64: return from_list(type, tensor.float_data());
    case DType::Float64:
    case DType::Complex128: return from_list(type, tensor.double_data());
    case DType::Int64: return from_list(type, tensor.int64_data());
    case DType::UInt32:
    case DType::UInt64: return from_list(type, tensor.uint64_data());
    default: return from_list(type, tensor.int32_data());
  }
}

// `indices` holds flat positions, or a row of coordinates for each value.
int64_t sparse_position(const Tensor& indices, int64_t row, const Shape& shape) {
  const Shape extents = indices.shape().size() == 1 ? Shape{element_count(shape)} : shape;
  int64_t position = 0;
  int64_t next = row * std::ssize(extents);
  for (const int64_t extent : extents) {
    const int64_t index = indices.get_int(next++);
    if (index < 0 || index >= extent) fail("the sparse index ", index, " is out of range");
    position = position * extent + index;
  }
  return position;
}

Tensor load_as(const Type& type, const proto::Tensor& tensor, const SourceFile& file) {
  if (tensor.data_location() == kExternalLocation)
    return from_external_data(type, tensor, file.path());
  if (const std::string_view raw = file.left_in_file(tensor); !raw.empty()) {
    expect_bytes(type, raw.size());
    return from_file(type, file.path(), file.offset_of(raw));
  }
  if (!tensor.has_raw_data()) return from_typed_list(type, tensor);
  expect_bytes(type, tensor.raw_data().size());
  return copy_of_bytes(type, tensor.raw_data().data());
}

}  // namespace

Tensor load_tensor(const proto::Tensor& tensor, const SourceFile& file) {
  return load_as(stored_type(tensor.data_type(), tensor.dims()), tensor, file);
}

Tensor load_packed_bytes(const proto::Tensor& tensor, const SourceFile& file) {
  const int64_t count = stored_type(code_of(DType::UInt8), tensor.dims()).elements();
  const int64_t fields = 8 / find_narrow(tensor.data_type())->bits;
  return load_as({DType::UInt8, {count / fields + (count % fields > 0 ? 1 : 0)}}, tensor, file);
}

Tensor load_tensor(const proto::SparseTensor& tensor, const SourceFile& file) {
  const Type type = stored_type(tensor.values().data_type(), tensor.dims());
  if (type.bytes() > kMostDensifiedBytes) fail("the sparse ", type, " exceeds 2 GiB when dense");
  const Tensor values = load_tensor(tensor.values(), file);
  const Tensor indices = load_tensor(tensor.indices(), file);
  const int64_t count = values.elements();
  if (indices.shape() != Shape{count} && indices.shape() != Shape{count, std::ssize(type.shape)})
    fail("indices of the shape ", indices.shape(), " do not place ", count, " values in ", type);
  Tensor dense(type);
  std::fill_n(dense.data<char>(), type.bytes(), 0);
  const int64_t width = bytes_of(type.dtype);
  for (int64_t row = 0; row < count; ++row) {
    const int64_t position = sparse_position(indices, row, type.shape);
    std::memcpy(dense.data<char>() + position * width, values.data<char>() + row * width, width);
  }
  return dense;
}

}  // namespace fusewright::onnx
