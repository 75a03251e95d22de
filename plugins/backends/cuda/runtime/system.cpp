#include "runtime/system.hpp"

#include <dlfcn.h>

namespace fusewright::cuda {

Library::Library(std::string what, const std::vector<std::string>& names) : what_(std::move(what)) {
  std::string first_error;
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (first_error.empty()) first_error = dlerror();
  }
  fail("cannot load ", what_, ": ", first_error);
}

void* Library::find(const char* name) const {
  void* symbol = dlsym(handle_, name);
  if (symbol == nullptr) fail(what_, " is too old: it lacks ", name);
  return symbol;
}

}  // namespace fusewright::cuda
