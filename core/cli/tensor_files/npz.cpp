// The part of the zip format that NumPy writes: stored or deflated members, with 64-bit sizes.
#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "cli/tensor_files/npy.hpp"

namespace fusewright::cli {
namespace {

constexpr uint64_t kSeeWideField = 0xFFFFFFFF;
constexpr uint64_t kBestCompression = 1032;  // Deflate can do no better.
constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflated = 8;

// False unless `packed` unpacks to exactly the tensor's size.
bool inflate_into(std::string_view packed, const Tensor& unpacked) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.next_out = unpacked.data<Bytef>();
  const auto size = static_cast<uint64_t>(unpacked.bytes());
  int status = Z_OK;
  while (status == Z_OK) {
    stream.avail_in = std::min<uint64_t>(packed.size() - stream.total_in, 1 << 30);
    stream.avail_out = std::min<uint64_t>(size - stream.total_out, 1 << 30);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  const bool whole = status == Z_STREAM_END && stream.total_out == size;
  inflateEnd(&stream);
  return whole;
}

}  // namespace

Npz::Npz(std::string_view bytes, std::string origin) : bytes_(bytes), origin_(std::move(origin)) {
  if (!bytes.starts_with("PK")) fail(origin_, ": it is not an .npz file");
  const size_t end = bytes.rfind("PK\5\6");
  if (end == bytes.npos) fail(origin_, ": the archive is truncated");
  uint64_t count = number(end + 10, 2);
  uint64_t at = number(end + 16, 4);
  if (end >= 20 && slice(end - 20, 4) == "PK\6\7") {
    const uint64_t wide_end = number(end - 12, 8);
    count = number(wide_end + 32, 8);
    at = number(wide_end + 48, 8);
  }
  for (uint64_t i = 0; i < count; ++i) at = read_member(at);
}

// Reads one entry of the archive's directory, and gives the place of the next.
uint64_t Npz::read_member(uint64_t at) {
  if (slice(at, 4) != "PK\1\2") fail(origin_, ": the archive is corrupt");
  Member member{number(at + 8, 2),  number(at + 10, 2), number(at + 16, 4),
                number(at + 20, 4), number(at + 24, 4), number(at + 42, 4)};
  std::string_view name = slice(at + 46, number(at + 28, 2));
  const uint64_t extras = at + 46 + name.size();
  const uint64_t extras_end = extras + number(at + 30, 2);
  for (uint64_t extra = extras; extra + 4 <= extras_end; extra += 4 + number(extra + 2, 2)) {
    if (number(extra, 2) != 1) continue;
    uint64_t wide = extra + 4;
    for (uint64_t* field : {&member.size, &member.packed_size, &member.offset}) {
      if (*field == kSeeWideField) *field = number(std::exchange(wide, wide + 8), 8);
    }
  }
  if (name.ends_with(".npy")) name.remove_suffix(4);
  if (!members_.emplace(name, member).second) fail(origin_, ": it holds '", name, "' twice");
  return extras_end + number(at + 32, 2);
}

std::vector<std::string> Npz::names() const {
  std::vector<std::string> names;
  names.reserve(members_.size());
  for (const auto& [name, member] : members_) names.push_back(name);
  return names;
}

Tensor Npz::read(const std::string& name) const {
  const Member& member = members_.at(name);
  const std::string origin = text(origin_, ", array '", name, "'");
  if ((member.flags & 1) != 0) fail(origin, ": it is encrypted");
  if (member.method != kStored && member.method != kDeflated)
    fail(origin, ": its compression is not supported; use numpy.savez_compressed");
  if (slice(member.offset, 4) != "PK\3\4") fail(origin, ": the archive is corrupt");
  const uint64_t skipped = 30 + number(member.offset + 26, 2) + number(member.offset + 28, 2);
  std::string_view content = slice(member.offset + skipped, member.packed_size);
  Tensor unpacked;
  if (member.method == kDeflated) {
    if (member.size / kBestCompression > content.size()) fail(origin, ": its size is corrupt");
    unpacked = Tensor(Type{DType::UInt8, {static_cast<int64_t>(member.size)}});
    if (!inflate_into(content, unpacked)) fail(origin, ": its compressed data is corrupt");
    content = bytes_in(unpacked);
  }
  if (crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size()) != member.checksum)
    fail(origin, ": it is corrupt: the checksum does not match");
  return parse_npy(content, origin);
}

uint64_t Npz::number(uint64_t offset, size_t width) const {
  uint64_t value = 0;
  std::ranges::copy(slice(offset, width), reinterpret_cast<char*>(&value));
  return value;
}

std::string_view Npz::slice(uint64_t offset, uint64_t size) const {
  if (offset > bytes_.size() || size > bytes_.size() - offset)
    fail(origin_, ": the archive is truncated or corrupt");
  return bytes_.substr(offset, size);
}

}  // namespace fusewright::cli
