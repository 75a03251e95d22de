#include "cli/tensor_files/npy.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>

#include "common/files.hpp"

namespace fusewright::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
// Larger files are used where they lie, so that they need not fit in memory.
constexpr size_t kLargestCopied = size_t{1} << 30;

constexpr std::array<std::pair<std::string_view, DType>, 14> kCodes{{
    {"b1", DType::Bool},
    {"i1", DType::Int8},
    {"i2", DType::Int16},
    {"i4", DType::Int32},
    {"i8", DType::Int64},
    {"u1", DType::UInt8},
    {"u2", DType::UInt16},
    {"u4", DType::UInt32},
    {"u8", DType::UInt64},
    {"f2", DType::Float16},
    {"f4", DType::Float32},
    {"f8", DType::Float64},
    {"c8", DType::Complex64},
    {"c16", DType::Complex128},
}};

struct Header {
  Type type;
  bool big_endian = false;
  bool fortran_order = false;
  size_t data_offset = 0;
};

// Reads the Python dictionary that describes the array.
class HeaderParser {
public:
  explicit HeaderParser(std::string_view dictionary) : rest_(dictionary) {}

  Header parse() {
    core::Names missing{"descr", "fortran_order", "shape"};
    expect("{");
    while (!accept("}")) {
      const std::string_view key = string();
      if (std::erase(missing, key) == 0) fail("its header has an unexpected key '", key, "'");
      expect(":");
      if (key == "descr") read_dtype();
      if (key == "shape") read_shape();
      if (key == "fortran_order") header_.fortran_order = accept("True");
      if (key == "fortran_order" && !header_.fortran_order) expect("False");
      accept(",");
    }
    if (!missing.empty()) fail("its header lacks '", missing[0], "'");
    return header_;
  }

private:
  bool accept(std::string_view word) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }
  void expect(std::string_view word) {
    if (!accept(word)) fail("its header is corrupt: expected ", word);
  }
  std::string_view string() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    if (quote == "'") expect(quote);
    const std::string_view inside = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(inside.size());
    expect(quote);
    return inside;
  }

  void read_dtype() {
    if (accept("[")) fail("its element type is a record, not a number");
    const std::string_view written = string();
    std::string_view code = written;
    header_.big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    for (const auto& [known, dtype] : kCodes) {
      header_.type.dtype = dtype;
      if (known == code) return;
    }
    fail("its element type '", written, "' is not supported",
         code.starts_with('O') ? ": it holds pickled Python objects" : "",
         code == "V2" ? ": save bfloat16 as float32" : "");
  }

  void read_shape() {
    expect("(");
    while (!accept(")")) {
      int64_t extent = -1;
      const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), extent);
      if (error != std::errc() || extent < 0) fail("its shape has an invalid extent");
      header_.type.shape.push_back(extent);
      rest_.remove_prefix(end - rest_.begin());
      accept("L");  // Python 2 marked long integers.
      accept(",");
    }
  }

  std::string_view rest_;
  Header header_;
};

void require_data(const Type& type, size_t available) {
  const bool empty = std::ranges::count(type.shape, 0) > 0;
  uint64_t needed = empty ? 0 : bytes_of(type.dtype);
  for (const int64_t extent : type.shape) {
    if (__builtin_mul_overflow(needed, extent, &needed)) fail(type, " is too large");
  }
  if (available < needed)
    fail("it is truncated: ", type, " needs ", needed, " bytes, and it has ", available);
  if (available > needed) fail("it has ", available - needed, " bytes after its ", type);
}

Header read_header(std::string_view bytes) {
  if (bytes.empty()) fail("the file is empty");
  if (!bytes.starts_with(kMagic))
    fail("it is not a .npy file",
         bytes.starts_with("PK") ? ", but a zip archive such as .npz" : "");
  if (bytes.size() < 12) fail("it is truncated");
  const int version = static_cast<unsigned char>(bytes[6]);
  if (version < 1 || version > 3) fail("version ", version, " of the .npy format is not supported");
  const size_t start = version == 1 ? 10 : 12;
  size_t length = 0;
  std::copy(&bytes[8], bytes.data() + start, reinterpret_cast<char*>(&length));
  if (length > bytes.size() - start) fail("it is truncated");
  Header header = HeaderParser(bytes.substr(start, length)).parse();
  header.data_offset = start + length;
  require_data(header.type, bytes.size() - header.data_offset);
  return header;
}

void copy_from_fortran_order(const char* from, const Tensor& to) {
  const Shape shape = to.shape();
  const int64_t width = bytes_of(to.dtype());
  Ints strides(shape.size(), width);
  for (size_t axis = 1; axis < shape.size(); ++axis)
    strides[axis] = strides[axis - 1] * shape[axis - 1];
  Ints position(shape.size());
  for (char *out = to.data<char>(), *end = out + to.bytes(); out != end; out += width) {
    std::copy_n(from, width, out);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++position[axis] < shape[axis]) {
        from += strides[axis];
        break;
      }
      from -= strides[axis] * (shape[axis] - 1);
      position[axis] = 0;
    }
  }
}

Tensor decode(const Header& header, const char* data) {
  Tensor tensor(header.type);
  if (tensor.elements() == 0) return tensor;
  const std::span<char> bytes(tensor.data<char>(), tensor.bytes());
  if (header.fortran_order) {
    copy_from_fortran_order(data, tensor);
  } else {
    std::copy_n(data, bytes.size(), bytes.data());
  }
  const size_t word = bytes_of(tensor.dtype()) / (is_complex(tensor.dtype()) ? 2 : 1);
  for (size_t at = 0; header.big_endian && at < bytes.size(); at += word)
    std::ranges::reverse(bytes.subspan(at, word));
  if (tensor.dtype() == DType::Bool) {
    for (char& byte : bytes) byte = byte != 0 ? 1 : 0;
  }
  return tensor;
}

Tensor load(std::string_view bytes, const std::string& origin, bool may_map) {
  try {
    const Header header = read_header(bytes);
    const bool native =
        !header.big_endian && !header.fortran_order && header.type.dtype != DType::Bool;
    if (may_map && native) return Tensor::map(header.type, origin, header.data_offset);
    return decode(header, bytes.data() + header.data_offset);
  } catch (const Error& error) {
    fail(origin, ": ", error.what());
  }
}

}  // namespace

Tensor parse_npy(std::string_view bytes, const std::string& origin) {
  return load(bytes, origin, false);
}

Tensor map_file(const std::string& path, std::string_view role) {
  core::require_file(path, role);
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || status.st_size == 0) fail(path, ": the file is empty");
  return Tensor::map({DType::UInt8, {status.st_size}}, path, 0);
}

Tensor read_npy(const std::string& path) {
  const Tensor file = map_file(path, "tensor file");
  return load(bytes_in(file), path, bytes_in(file).size() > kLargestCopied);
}

std::string npy_header(const Type& type) {
  const auto* code = std::ranges::find(kCodes, type.dtype, [](auto entry) { return entry.second; });
  if (code == kCodes.end()) fail(".npy has no element type ", type.dtype);
  std::string dictionary = text("{'descr': '", bytes_of(type.dtype) == 1 ? '|' : '<', code->first,
                                "', 'fortran_order': False, 'shape': (");
  for (const int64_t extent : type.shape) dictionary += text(extent, ',');
  dictionary += "), }";
  // The elements start at a multiple of 64 bytes.
  dictionary.append(63 - (10 + dictionary.size()) % 64, ' ');
  dictionary += '\n';
  return text(kMagic, '\1', '\0', static_cast<char>(dictionary.size() & 0xFF),
              static_cast<char>(dictionary.size() >> 8), dictionary);
}

}  // namespace fusewright::cli
