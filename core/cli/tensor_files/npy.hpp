// NumPy's .npy and .npz files.
#pragma once

#include <fusewright/types.hpp>
#include <map>

namespace fusewright::cli {

// Any header version, byte order and element order. `origin` names the bytes in messages.
Tensor parse_npy(std::string_view bytes, const std::string& origin);
Tensor read_npy(const std::string& path);

// What comes before the elements. The type must not be bfloat16, which NumPy lacks.
std::string npy_header(const Type& type);

// The whole of a file, mapped.
Tensor map_file(const std::string& path, std::string_view role);
inline std::string_view bytes_in(const Tensor& tensor) {
  return {tensor.data<char>(), static_cast<size_t>(tensor.bytes())};
}

// A zip archive of .npy files. The bytes must outlive it.
class Npz {
public:
  Npz(std::string_view bytes, std::string origin);

  // Without the extension.
  std::vector<std::string> names() const;
  bool has(const std::string& name) const { return members_.contains(name); }
  Tensor read(const std::string& name) const;

private:
  struct Member {
    uint64_t flags, method, checksum, packed_size, size, offset;
  };

  // The little-endian number at that place.
  uint64_t number(uint64_t offset, size_t width) const;
  std::string_view slice(uint64_t offset, uint64_t size) const;
  uint64_t read_member(uint64_t at);

  std::string_view bytes_;
  std::string origin_;
  std::map<std::string, Member> members_;
};

}  // namespace fusewright::cli
