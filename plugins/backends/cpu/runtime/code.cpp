#include "runtime/code.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>
#include <fusewright/types.hpp>
#include <system_error>

#include "runtime/routines.hpp"

// Only kernels call SLEEF, so without this one reference the static linker would leave it out.
extern "C" double Sleef_sin_u10(double);

namespace fusewright::cpu {
namespace {

// The plugin is loaded locally, so SLEEF is not among the process's global symbols.
void* open_sleef() {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(&Sleef_sin_u10), &info) == 0) return RTLD_DEFAULT;
  return dlopen(info.dli_fname, RTLD_NOW | RTLD_NOLOAD);
}

const void* address_of(const std::string& name) {
  static void* const sleef = open_sleef();
  const void* address = helper_named(name);
  if (address == nullptr) address = dlsym(sleef, name.c_str());
  if (address == nullptr) address = dlsym(RTLD_DEFAULT, name.c_str());
  if (address == nullptr)
    fail("a kernel calls '", name, "', which this Fusewright, SLEEF and the C library all lack");
  return address;
}

[[noreturn]] void fail_to_map(int cause) {
  fail("cannot put a kernel in executable memory: ", std::generic_category().message(cause));
}

}  // namespace

Code::Code(const Image& image) : functions_(image.functions), bytes_(image.bytes.size()) {
  std::vector<const void*> addresses;
  addresses.reserve(image.imports.size());
  for (const Image::Import& import : image.imports)
    addresses.push_back(import.name.empty() ? nullptr : address_of(import.name));
  if (bytes_ == 0) return;

  void* memory = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (memory == MAP_FAILED) fail_to_map(errno);
  start_ = static_cast<char*>(std::memcpy(memory, image.bytes.data(), bytes_));
  for (size_t i = 0; i < addresses.size(); ++i) {
    char* slot = start_ + image.imports[i].offset;
    uintptr_t value = 0;
    std::memcpy(&value, slot, sizeof value);
    value += reinterpret_cast<uintptr_t>(addresses[i] != nullptr ? addresses[i] : start_);
    std::memcpy(slot, &value, sizeof value);
  }
  __builtin___clear_cache(start_, start_ + bytes_);
  if (mprotect(start_, bytes_, PROT_READ | PROT_EXEC) == 0) return;
  const int cause = errno;
  munmap(start_, bytes_);
  fail_to_map(cause);
}

Code::~Code() {
  if (start_ != nullptr) munmap(start_, bytes_);
}

void* Code::function(const std::string& name) const {
  const auto found = functions_.find(name);
  if (found == functions_.end()) fail("a kernel lacks the function '", name, "'");
  return start_ + found->second;
}

}  // namespace fusewright::cpu
