// An entry is the file DIRECTORY/ab/abcd...fwo, named by the hash of its key. It holds a checksum,
// then the object. Each of the 256 folders keeps to its share of the size limit, so that storing
// an entry never has to list the whole cache.
#include "jit/object_cache.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <link.h>
#include <llvm-c/blake3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <tuple>

#include "jit/support.hpp"

namespace fusewright::cpu {
namespace {

constexpr int kFolders = 256;
constexpr size_t kDigestLength = 40;
constexpr std::string_view kExtension = ".fwo";

std::string digest(std::string_view first, std::string_view second) {
  llvm_blake3_hasher hasher;
  llvm_blake3_hasher_init(&hasher);
  llvm_blake3_hasher_update(&hasher, first.data(), first.size());
  llvm_blake3_hasher_update(&hasher, second.data(), second.size());
  std::array<uint8_t, kDigestLength / 2> bytes{};
  llvm_blake3_hasher_finalize(&hasher, bytes.data(), bytes.size());
  std::string hex;
  for (const uint8_t byte : bytes) {
    hex += "0123456789abcdef"[byte >> 4];
    hex += "0123456789abcdef"[byte & 15];
  }
  return hex;
}

std::string build_id_in(const char* notes, size_t size) {
  const auto padded = [](size_t bytes) { return (bytes + 3) & ~size_t{3}; };
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
    ElfW(Nhdr) note;
    std::memcpy(&note, notes + at, sizeof note);
    const size_t payload = at + sizeof note + padded(note.n_namesz);
    at = payload + padded(note.n_descsz);
    if (note.n_type == NT_GNU_BUILD_ID && at <= size) return {notes + payload, note.n_descsz};
  }
  return {};
}

// The linker's hash of the binary that holds this function; empty if it has none.
std::string own_build_id() {
  const auto visit = [](dl_phdr_info* binary, size_t, void* result) {
    const uintptr_t here = reinterpret_cast<uintptr_t>(&own_build_id) - binary->dlpi_addr;
    const std::span segments(binary->dlpi_phdr, binary->dlpi_phnum);
    const auto holds_us = [here](const ElfW(Phdr) & segment) {
      return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
    };
    if (std::none_of(segments.begin(), segments.end(), holds_us)) return 0;
    for (const ElfW(Phdr) & segment : segments) {
      if (segment.p_type != PT_NOTE) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      const auto* notes = reinterpret_cast<const char*>(binary->dlpi_addr + segment.p_vaddr);
      *static_cast<std::string*>(result) += build_id_in(notes, segment.p_memsz);
    }
    return 1;
  };
  std::string id;
  dl_iterate_phdr(visit, &id);
  return id;
}

std::string llvm_version() {
  unsigned major = 0, minor = 0, patch = 0;
  LLVMGetVersion(&major, &minor, &patch);
  return text(major, '.', minor, '.', patch);
}

class File {
public:
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  // Empty unless this is a regular file of the user's own, of at most `limit` bytes. Entries are
  // run as code, so another user's are not to be trusted.
  std::string read_all(int64_t limit) const {
    struct stat status{};
    if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) return {};
    if (status.st_uid != geteuid() || status.st_size > limit) return {};
    std::string bytes(status.st_size, '\0');
    return read(descriptor_, bytes.data(), bytes.size()) == status.st_size ? bytes : std::string();
  }
  bool write_all(const std::string& bytes) const {
    return write(descriptor_, bytes.data(), bytes.size()) == static_cast<ssize_t>(bytes.size());
  }
  void mark_used() const { futimens(descriptor_, nullptr); }

private:
  int descriptor_;
};

void make_folders(const std::string& path) {
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    mkdir(path.substr(0, end).c_str(), S_IRWXU);
  }
}

// Also counts what a crashed writer left behind, but never touches a file that is not ours.
void trim(const std::string& folder, int64_t limit) {
  DIR* listing = opendir(folder.c_str());
  if (listing == nullptr) return;
  std::vector<std::tuple<int64_t, int64_t, std::string>> entries;  // Last use, size, path.
  int64_t total = 0;
  while (const dirent* entry = readdir(listing)) {
    if (std::string_view(entry->d_name).find(kExtension) != kDigestLength) continue;
    struct stat status{};
    if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
    const int64_t used = status.st_mtim.tv_sec * 1'000'000 + status.st_mtim.tv_nsec / 1000;
    entries.emplace_back(used, status.st_size, folder + entry->d_name);
    total += status.st_size;
  }
  closedir(listing);
  std::sort(entries.begin(), entries.end());
  for (const auto& [used, size, path] : entries) {
    if (total <= limit) break;
    unlink(path.c_str());
    total -= size;
  }
}

}  // namespace

ObjectCache::ObjectCache(const Machine& machine, std::string directory, int64_t max_bytes)
    : directory_(std::move(directory)), max_bytes_(max_bytes) {
  static const std::string build = own_build_id();
  if (build.empty()) directory_.clear();  // Stale code could not be told from fresh.
  // Schedules depend on the cache sizes too.
  scope_ = digest(
      build, text(llvm_version(), ' ', machine.triple, ' ', machine.cpu, ' ', machine.features, ' ',
                  machine.l1_bytes, ' ', machine.l2_bytes, ' ', machine.l3_bytes));
}

std::string ObjectCache::name_for(std::string_view key) const {
  return text(digest(scope_, key), kExtension);
}

std::string ObjectCache::folder_for(const std::string& name) const {
  return text(directory_, '/', name.substr(0, 2), '/');
}

std::optional<std::string> ObjectCache::find(std::string_view key) const {
  if (!enabled()) return std::nullopt;
  const std::string name = name_for(key);
  const File file(open((folder_for(name) + name).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  const std::string entry = file.read_all(max_bytes_ / kFolders);
  if (entry.size() < kDigestLength) return std::nullopt;
  std::string object = entry.substr(kDigestLength);
  if (!entry.starts_with(digest(name, object))) return std::nullopt;
  file.mark_used();
  return object;
}

void ObjectCache::store(std::string_view key, std::string_view object) const {
  const int64_t share = max_bytes_ / kFolders;
  if (!enabled() || static_cast<int64_t>(kDigestLength + object.size()) > share) return;
  const std::string name = name_for(key);
  const std::string folder = folder_for(name);
  make_folders(folder);

  // Readers see the old entry or the whole new one, since renaming is atomic.
  std::string draft = folder + name + ".XXXXXX";
  const int descriptor = mkostemp(draft.data(), O_CLOEXEC);
  if (descriptor < 0) return;
  const bool written = File(descriptor).write_all(text(digest(name, object), object));
  if (!written || rename(draft.c_str(), (folder + name).c_str()) != 0) unlink(draft.c_str());
  trim(folder, share);
}

}  // namespace fusewright::cpu
