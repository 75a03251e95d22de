// Files, a cache of compiled code, and libraries that are opened at run time.
#pragma once

#include <fusewright/types.hpp>
#include <optional>

namespace fusewright::cuda {

// Nothing unless it is a regular file of the user's own.
std::optional<std::string> read_file(const std::string& path);
// Makes the folders above it. Readers see the old file or the whole new one.
bool write_file(const std::string& path, std::string_view bytes);

// Only ever a short cut: a damaged entry is a miss, and a failure to write is no error. A key has
// one place among a fixed number, which bounds the size with no need to list the folder.
class CodeCache {
public:
  // An empty `directory` turns it off.
  explicit CodeCache(std::string directory) : directory_(std::move(directory)) {}

  std::optional<std::string> find(const std::string& key) const;
  void store(const std::string& key, const std::string& code) const;

private:
  std::string path_for(const std::string& key) const;

  std::string directory_;
};

// It stays loaded for the life of the process.
class Library {
public:
  // Opens the first of `names` that can be, or fails with a message about `what`.
  Library(const char* what, const std::vector<std::string>& names);

  template <class Pointer>
  Pointer function(const char* name) const {
    return reinterpret_cast<Pointer>(find(name));
  }

private:
  void* find(const char* name) const;

  const char* what_;
  void* handle_ = nullptr;
};

// A function of a library, which knows its own name for messages.
template <class Pointer>
struct Import {
  const char* name;
  Pointer call;
};

// Declares a member for a function of the member `library`. The name is expanded first, since
// CUDA's headers rename functions to their current versions.
#define FW_IMPORT(function) FW_IMPORT_AS(function)
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FW_IMPORT_AS(symbol) \
  Import<decltype(&::symbol)> symbol { #symbol, library.function<decltype(&::symbol)>(#symbol) }
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace fusewright::cuda
