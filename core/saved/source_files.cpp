#include "saved/source_files.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "common/files.hpp"

namespace fusewright::core {
namespace {

// A smaller file can be written again within one tick of the clock that stamps it.
constexpr int64_t kLargestHashedAtOnce = int64_t{1} << 20;
constexpr size_t kReadBytes = size_t{256} << 10;

// Unlike stamp_of, it stays when the file is deleted or renamed, as what is open of it does.
std::string stamp_of_open(FILE* file) {
  struct stat status{};
  if (fstat(fileno(file), &status) != 0) return "";
  return text(status.st_size, ' ', status.st_mtim.tv_sec, ' ', status.st_mtim.tv_nsec);
}

}  // namespace

SourceFiles::SourceFiles(const std::string& path, const std::function<void()>& open) {
  const std::string before = stamp_of(path);
  if (FILE* file = std::fopen(path.c_str(), "rbe")) file_.reset(file, std::fclose);
  if (file_) {
    stamp_ = stamp_of_open(file_.get());
    bytes_ = lseek(fileno(file_.get()), 0, SEEK_END);
    if (bytes_ <= kLargestHashedAtOnce) file_digest_ = digest_of_file();
  }
  const ThreadLog<MappedTensor> mapped;
  open();
  for (const auto& [from, tensor] : mapped.items()) {
    if (from == path) continue;
    external_.push_back(tensor);
    bytes_ += tensor.bytes();
    if (!external_stamps_.contains(from)) external_stamps_[from] = stamp_of(from);
  }
  is_known_ = file_ && stamp_of(path) == before;
  if (file_digest_) file_.reset();
}

bool SourceFiles::is_unchanged() const {
  return is_known_ && (!file_ || stamp_of_open(file_.get()) == stamp_) &&
         std::ranges::all_of(external_stamps_,
                             [](const auto& each) { return stamp_of(each.first) == each.second; });
}

// It is read rather than mapped, so that it takes no memory and may safely shrink.
Digest SourceFiles::digest_of_file() const {
  std::string piece(std::min<size_t>(bytes_, kReadBytes), '\0');
  off_t offset = 0;
  return digest_of_pieces([&] {
    const ssize_t count = pread(fileno(file_.get()), piece.data(), piece.size(), offset);
    if (count < 0) fail("cannot read the model: ", std::strerror(errno));
    offset += count;
    return std::string_view(piece).substr(0, count);
  });
}

std::optional<Digest> SourceFiles::digest() const {
  if (!is_unchanged()) return std::nullopt;
  std::call_once(hashing_, [&] {
    std::string all = hex_of(file_digest_ ? *file_digest_ : digest_of_file());
    for (const Tensor& tensor : external_) all += hex_of(digest_of(tensor));
    digest_ = digest_of(all);
  });
  return is_unchanged() ? std::optional(digest_) : std::nullopt;
}

}  // namespace fusewright::core
