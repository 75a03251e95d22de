#include "runtime/system.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "print/kernel.hpp"

namespace fusewright::cuda {
namespace {

constexpr uint64_t cache_places = 8192;
constexpr size_t max_entry_bytes = 1 << 20;

}  // namespace

std::optional<std::string> read_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  std::optional<std::string> bytes;
  struct stat status{};
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid()) {
    bytes.emplace(status.st_size, '\0');
    if (read(file, bytes->data(), bytes->size()) != status.st_size) bytes.reset();
  }
  close(file);
  return bytes;
}

bool write_file(const std::string& path, std::string_view bytes) {
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    mkdir(path.substr(0, end).c_str(), S_IRWXU);
  }
  std::string draft = path + ".XXXXXX";
  const int file = mkostemp(draft.data(), O_CLOEXEC);
  if (file < 0) return false;
  const bool is_whole = write(file, bytes.data(), bytes.size()) == std::ssize(bytes);
  if (close(file) == 0 && is_whole && rename(draft.c_str(), path.c_str()) == 0) return true;
  unlink(draft.c_str());
  return false;
}

std::string CodeCache::path_for(const std::string& key) const {
  return text(directory_, "/cuda/", hash_of(key) % cache_places);
}

// An entry is the whole key, then a line with the hash of the code, then the code.
std::optional<std::string> CodeCache::find(const std::string& key) const {
  if (directory_.empty()) return std::nullopt;
  const std::optional<std::string> entry = read_file(path_for(key));
  if (!entry || !entry->starts_with(key)) return std::nullopt;
  const size_t end = entry->find('\n', key.size());
  std::string code = entry->substr(end + 1);
  if (entry->substr(key.size(), end - key.size()) != text(hash_of(code))) return std::nullopt;
  return code;
}

void CodeCache::store(const std::string& key, const std::string& code) const {
  if (directory_.empty() || key.size() + code.size() > max_entry_bytes) return;
  write_file(path_for(key), text(key, hash_of(code), '\n', code));
}

Library::Library(const char* what, const std::vector<std::string>& names) : what_(what) {
  std::string first_error;
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (first_error.empty()) first_error = dlerror();
  }
  fail("cannot load ", what, ": ", first_error);
}

void* Library::find(const char* name) const {
  void* symbol = dlsym(handle_, name);
  if (symbol == nullptr) fail(what_, " is too old: it lacks ", name);
  return symbol;
}

}  // namespace fusewright::cuda
