#include "saved/container.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <fstream>

#include "common/files.hpp"

namespace fusewright::core {
namespace {

static_assert(std::endian::native == std::endian::little);

// The first byte and the line ends show up a transfer as text.
using Magic = std::array<char, 8>;
constexpr Magic kMagic{'\x89', 'F', 'W', 'P', '\r', '\n', '\x1a', '\n'};
constexpr uint64_t kFormatVersion = 1;

struct Head {
  Magic magic = kMagic;
  uint64_t version = kFormatVersion;
};

struct Tail {
  uint64_t index_offset = 0;
  Digest index_digest{};
  Magic magic = kMagic;
};

// Written in pieces of this size, a file gets huge pages where the file system has them.
constexpr size_t kWrittenPieceBytes = size_t{2} << 20;
// A larger block is likely a table of which a run reads a few rows.
constexpr int64_t kLargestResidentBlock = int64_t{16} << 20;

template <class Plain>
std::string_view bytes_of_struct(const Plain& plain) {
  return {reinterpret_cast<const char*>(&plain), sizeof plain};
}

class PieceWriter {
public:
  explicit PieceWriter(const std::string& path)
      : name_(file_name_of(path)), files_(folder_of(path)) {}

  int64_t offset() const { return offset_; }
  // `source`, if any, is evicted as it is read.
  void append(std::string_view bytes, const Tensor& source = {}) {
    offset_ += std::ssize(bytes);
    while (!bytes.empty()) {
      const std::string_view part = bytes.substr(0, kWrittenPieceBytes - piece_.size());
      piece_ += part;
      bytes.remove_prefix(part.size());
      if (source) source.evict();
      if (piece_.size() < kWrittenPieceBytes) continue;
      files_.append(name_, piece_);
      piece_.clear();
    }
  }
  void align() { append(std::string(-offset_ & (kBlockAlignment - 1), '\0')); }
  void commit(bool syncs) {
    files_.append(name_, piece_);
    if (syncs) files_.sync();
    files_.commit();
  }

private:
  std::string name_;
  StagedFiles files_;
  std::string piece_;
  int64_t offset_ = 0;
};

void append_string(std::string& index, std::string_view bytes) {
  append_number(index, std::ssize(bytes));
  index += bytes;
}

void drop_pages(std::string_view bytes) {
  const size_t into_page = reinterpret_cast<uintptr_t>(bytes.data()) % sysconf(_SC_PAGESIZE);
  madvise(const_cast<char*>(bytes.data()) - into_page, into_page + bytes.size(), MADV_DONTNEED);
}

}  // namespace

bool is_saved_file(const std::string& path) {
  Magic start{};
  std::ifstream(path, std::ios::binary).read(start.data(), start.size());
  return start == kMagic || extension_of(path) == kSavedExtension;
}

void append_number(std::string& bytes, int64_t number) {
  uint64_t rest = static_cast<uint64_t>(number) << 1 ^ static_cast<uint64_t>(number >> 63);
  for (; rest >= 0x80; rest >>= 7) bytes += static_cast<char>(rest | 0x80);
  bytes += static_cast<char>(rest);
}

std::optional<int64_t> take_number(std::string_view& bytes) {
  uint64_t bits = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    bits |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return static_cast<int64_t>(bits >> 1 ^ (0 - (bits & 1)));
  }
  return std::nullopt;
}

size_t FileDraft::add_string(std::string_view bytes) {
  if (const auto known = string_positions_.find(bytes); known != string_positions_.end())
    return known->second;
  strings_.emplace_back(bytes);
  return string_positions_[strings_.back()] = strings_.size() - 1;
}

size_t FileDraft::add_block(const Tensor& tensor) {
  const BlockRef block = known_.of(tensor);
  const auto [position, is_new] = block_positions_.emplace(block->digest, blocks_.size());
  if (!is_new) return position->second;
  blocks_.push_back(block);
  if (block->bytes.data() != bytes_in_place(tensor).data()) repeated_bytes_ += tensor.bytes();
  return position->second;
}

int64_t FileDraft::bytes(const Places& elsewhere) const {
  int64_t sum = 0;
  for (const std::string& bytes : strings_) sum += std::ssize(bytes);
  for (const BlockRef& block : blocks_)
    sum += 2 * kBlockAlignment + (elsewhere.contains(block->digest) ? 0 : block->bytes.bytes());
  return sum;
}

void FileDraft::write(const std::string& path, std::string_view record, const Places& elsewhere,
                      bool syncs) const {
  PieceWriter file(path);
  file.append(bytes_of_struct(Head()));
  std::string index;
  append_number(index, std::ssize(blocks_));
  for (const BlockRef& block : blocks_) {
    const auto known = elsewhere.find(block->digest);
    const bool is_here = known == elsewhere.end();
    file.align();
    for (const uint64_t half : block->digest) append_number(index, static_cast<int64_t>(half));
    append_number(index, block->bytes.bytes());
    append_number(index, is_here ? file.offset() : known->second.offset);
    append_string(index, is_here ? "" : known->second.file);
    if (is_here) file.append(bytes_in_place(block->bytes), block->bytes);
  }
  append_number(index, std::ssize(strings_) + 1);
  for (const std::string& bytes : strings_) append_string(index, bytes);
  append_string(index, record);

  file.align();
  const Tail tail{static_cast<uint64_t>(file.offset()), digest_of(index)};
  file.append(index);
  file.append(bytes_of_struct(tail));
  file.commit(syncs);
}

SavedFile::SavedFile(const std::string& path) : path_(path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status{};
  if (descriptor < 0 || fstat(descriptor, &status) != 0)
    fail("cannot open '", path, "': ", std::strerror(errno));
  const auto size = static_cast<size_t>(status.st_size);
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  const int cause = errno;
  close(descriptor);
  if (size == 0) refuse("it is empty");
  if (start == MAP_FAILED) fail("cannot map '", path, "': ", std::strerror(cause));
  mapping_.reset(start, [size](void* mapped) { munmap(mapped, size); });
  madvise(start, size, MADV_HUGEPAGE);  // Only a hint.
  bytes_ = {static_cast<const char*>(start), size};
  is_the_users_own_ = status.st_uid == geteuid();
  read_index(checked_index());
}

std::string_view SavedFile::checked_index() const {
  if (bytes_.starts_with("version https://git-lfs"))
    fail("'", path_, "' is a Git LFS pointer, not the saved program; fetch it with `git lfs pull`");
  if (!bytes_of_struct(kMagic).starts_with(bytes_.substr(0, kMagic.size())))
    fail("'", path_, "' is not a saved program, or its start is damaged");
  if (bytes_.size() < sizeof(Head) + sizeof(Tail)) refuse("it is cut short");
  Head head;
  std::memcpy(&head, bytes_.data(), sizeof head);
  if (head.version != kFormatVersion) {
    fail("the saved program '", path_, "' has format version ", head.version, ", and Fusewright ",
         fw_version(), " reads version ", kFormatVersion, ": it is damaged, or needs a newer one");
  }
  Tail tail;
  const size_t end = bytes_.size() - sizeof tail;
  std::memcpy(&tail, bytes_.data() + end, sizeof tail);
  if (tail.magic != kMagic) refuse("it is cut short, or its end has been changed");
  const std::string_view index = bytes_.substr(0, end).substr(std::min(tail.index_offset, end));
  if (digest_of(index) != tail.index_digest) refuse("the checksum of its code does not match");
  return index;
}

void SavedFile::read_index(std::string_view index) {
  const auto number = [&](int64_t least) {
    const std::optional<int64_t> taken = take_number(index);
    if (!taken || *taken < least) refuse("its index is malformed");
    return *taken;
  };
  const auto string = [&] {
    const int64_t size = number(0);
    if (size > std::ssize(index)) refuse("its index is malformed");
    return std::exchange(index, index.substr(size)).substr(0, size);
  };
  for (int64_t left = number(0); left > 0; --left) {
    BlockPlace& place = places_.emplace_back();
    for (uint64_t& half : place.digest) half = static_cast<uint64_t>(number(INT64_MIN));
    place.bytes = number(0);
    place.offset = number(0);
    place.file = string();
  }
  for (int64_t left = number(1); left > 0; --left) strings_.push_back(string());
}

Tensor SavedFile::map(const BlockPlace& place) const {
  if (place.offset % kBlockAlignment != 0 || place.bytes > std::ssize(bytes_) - place.offset)
    refuse("some of its weights lie outside it");
  const std::string_view bytes = bytes_.substr(place.offset, place.bytes);
  const bool stays = place.bytes <= kLargestResidentBlock;
  if ((stays ? digest_of(bytes) : digest_of(bytes, drop_pages)) != place.digest)
    refuse("the checksum of the weights at byte ", place.offset, " does not match");
  const auto release = [](void* owner) { delete static_cast<std::shared_ptr<void>*>(owner); };
  return Tensor::wrap({DType::UInt8, {place.bytes}}, const_cast<char*>(bytes.data()), release,
                      new std::shared_ptr<void>(mapping_));
}

void SavedFile::evict() const { drop_pages(bytes_); }

}  // namespace fusewright::core
