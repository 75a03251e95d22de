#include "saved/cache_folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fusewright/types.hpp>

namespace fusewright::core {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kDefaultLimitMib = 4096;
constexpr size_t kMostFolders = 256;
// The cache is a luxury, so it leaves this much of a disk to others.
constexpr int64_t kSparedDiskBytes = int64_t{256} << 20;

// Nothing else in the cache's directory is ours to remove.
bool is_named_by_a_key(const fs::path& folder) {
  const std::string name = folder.filename();
  return name.size() == 32 && name.find_first_not_of("0123456789abcdef") == std::string::npos;
}

int64_t bytes_in_folder(const fs::path& folder) {
  int64_t bytes = 0;
  std::error_code error;
  for (fs::directory_iterator at(folder, error), end; !error && at != end; at.increment(error)) {
    struct stat file{};
    if (lstat(at->path().c_str(), &file) == 0) bytes += file.st_size;
  }
  return bytes;
}

bool disk_has_room(const std::string& folder, int64_t bytes) {
  std::error_code error;
  rlimit largest_file{};
  getrlimit(RLIMIT_FSIZE, &largest_file);  // Passing it would end the process.
  const uintmax_t wanted = bytes + kSparedDiskBytes;
  return fs::space(folder, error).available >= wanted && largest_file.rlim_cur >= wanted;
}

}  // namespace

int64_t cache_limit_bytes() {
  const char* chosen = secure_getenv("FUSEWRIGHT_CACHE_MIB");
  const std::string_view digits = chosen != nullptr ? chosen : "";
  if (digits.empty()) return kDefaultLimitMib << 20;
  uint32_t mib = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), mib);
  if (error != std::errc() || end != digits.end())
    fail("FUSEWRIGHT_CACHE_MIB must be a whole number of MiB, not '", digits, "'");
  return int64_t{mib} << 20;
}

std::shared_ptr<void> lock_cache_folder(const std::string& folder) {
  fs::path above;
  for (const fs::path& part : fs::path(folder)) mkdir((above /= part).c_str(), S_IRWXU);
  DIR* opened = opendir(folder.c_str());
  if (opened == nullptr) return nullptr;
  const std::shared_ptr<DIR> lock(opened, closedir);
  if (flock(dirfd(opened), LOCK_EX | LOCK_NB) != 0) return nullptr;
  // What a writer that was killed left behind.
  while (const dirent* entry = readdir(opened)) {
    if (std::string_view(entry->d_name).ends_with(".tmp"))
      unlinkat(dirfd(opened), entry->d_name, 0);
  }
  return lock;
}

void mark_cache_folder_used(const std::string& folder) {
  utimensat(AT_FDCWD, folder.c_str(), nullptr, 0);
}

void remove_cache_folder(const std::string& folder) {
  std::error_code ignored;
  fs::remove_all(folder, ignored);
}

bool make_room_in_cache(const std::string& folder, int64_t bytes, int64_t limit_bytes) {
  int64_t room = limit_bytes - bytes_in_folder(folder) - bytes;
  if (room < 0) return false;
  std::vector<std::pair<fs::file_time_type, fs::path>> others;
  std::error_code error;
  for (fs::directory_iterator at(fs::path(folder).parent_path(), error), end; !error && at != end;
       at.increment(error)) {
    std::error_code vanished;
    if (at->path() != folder && is_named_by_a_key(at->path()))
      others.emplace_back(at->last_write_time(vanished), at->path());
  }
  std::ranges::sort(others, std::greater());
  for (size_t i = 0; i < others.size(); ++i) {
    room -= bytes_in_folder(others[i].second);
    if (room < 0 || i + 1 >= kMostFolders) remove_cache_folder(others[i].second);
  }
  return disk_has_room(folder, bytes);
}

}  // namespace fusewright::core
