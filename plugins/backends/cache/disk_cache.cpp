// An entry is the file DIRECTORY/ab/abcd...fwo, named by the hash of its scope and key. It holds
// both of those in full, so that two keys of one hash cannot be confused, then a checksum, then the
// code. Each of the 256 folders keeps to its share of the size limit, so that storing an entry
// never has to list the whole cache.
#include "cache/disk_cache.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>
#include <vector>

#include "cache/files.hpp"

namespace fusewright::cache {
namespace {

constexpr int folders = 256;
constexpr size_t hash_digits = 16;
constexpr const char* hex_digits = "0123456789abcdef";
constexpr const char* extension = ".fwo";

std::string hash_of(std::string_view bytes) {
  std::string digits;
  for (uint64_t hash = std::hash<std::string_view>()(bytes); digits.size() < hash_digits;
       hash >>= 4) {
    digits += hex_digits[hash & 15];
  }
  return digits;
}

// Also what a crashed writer left behind, and the longer names of other releases.
bool is_entry(std::string_view name) {
  const size_t digits = std::min(name.find_first_not_of(hex_digits), name.size());
  return digits >= hash_digits && name.substr(digits).starts_with(extension);
}

void trim(const std::string& folder, int64_t limit) {
  DIR* listing = opendir(folder.c_str());
  if (listing == nullptr) return;
  std::vector<std::tuple<int64_t, int64_t, std::string>> entries;  // Last use, size, path.
  int64_t total = 0;
  while (const dirent* entry = readdir(listing)) {
    if (!is_entry(entry->d_name)) continue;
    struct stat status{};
    if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
    const int64_t used = status.st_mtim.tv_sec * 1'000'000 + status.st_mtim.tv_nsec / 1000;
    entries.emplace_back(used, status.st_size, folder + entry->d_name);
    total += status.st_size;
  }
  closedir(listing);
  std::ranges::sort(entries);
  for (const auto& [used, size, path] : entries) {
    if (total <= limit) break;
    unlink(path.c_str());
    total -= size;
  }
}

}  // namespace

DiskCache::DiskCache(std::string directory, std::string scope, int64_t max_bytes)
    : directory_(std::move(directory)),
      scope_(std::move(scope)),
      folder_bytes_(max_bytes / folders) {}

std::string DiskCache::heading_for(std::string_view key) const {
  std::string heading = std::to_string(scope_.size()) + ' ' + std::to_string(key.size()) + '\n';
  return heading.append(scope_).append(key);
}

std::string DiskCache::path_for(std::string_view heading) const {
  const std::string name = hash_of(heading);
  return directory_ + '/' + name.substr(0, 2) + '/' + name + extension;
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (directory_.empty()) return std::nullopt;
  const std::string heading = heading_for(key);
  const std::string path = path_for(heading);
  const std::optional<std::string> entry = read_file(path, folder_bytes_);
  if (!entry || entry->size() < heading.size() + hash_digits) return std::nullopt;
  std::string code = entry->substr(heading.size() + hash_digits);
  if (!entry->starts_with(heading + hash_of(code))) return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return code;
}

void DiskCache::store(std::string_view key, std::string_view code) const {
  if (directory_.empty()) return;
  const std::string heading = heading_for(key);
  const std::string entry = (heading + hash_of(code)).append(code);
  if (std::ssize(entry) > folder_bytes_) return;
  const std::string path = path_for(heading);
  if (write_file(path, entry)) trim(path.substr(0, path.rfind('/') + 1), folder_bytes_);
}

}  // namespace fusewright::cache
