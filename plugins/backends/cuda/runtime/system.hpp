// Libraries that are opened at run time.
#pragma once

#include <fusewright/types.hpp>

namespace fusewright::cuda {

// A function of a library, which knows its own name for messages.
template <class Pointer>
struct Import {
  const char* name;
  Pointer call;
};

// It stays loaded for the life of the process.
class Library {
public:
  // Opens the first of `names` that can be, or fails with a message about `what`.
  Library(std::string what, const std::vector<std::string>& names);

  template <class Pointer>
  Import<Pointer> function(const char* name) const {
    return {name, reinterpret_cast<Pointer>(find(name))};
  }

private:
  void* find(const char* name) const;

  std::string what_;
  void* handle_ = nullptr;
};

// Declares a member for a function of the member `library`. The name is expanded first, since
// CUDA's headers rename functions to their current versions.
#define FW_IMPORT(function) FW_IMPORT_AS(function)
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FW_IMPORT_AS(symbol) \
  Import<decltype(&::symbol)> symbol = library.function<decltype(&::symbol)>(#symbol)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace fusewright::cuda
