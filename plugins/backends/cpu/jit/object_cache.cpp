#include "jit/object_cache.hpp"

#include <link.h>

#include <algorithm>
#include <cstring>

#include "jit/support.hpp"

namespace fusewright::cpu {
namespace {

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

}  // namespace

cache::DiskCache object_cache(const Machine& machine, const std::string& directory) {
  static const std::string build = own_build_id();
  // Without an id, stale code could not be told from fresh. Schedules depend on the cache sizes.
  return {build.empty() ? "" : directory,
          text(build, llvm_version(), ' ', machine.triple, ' ', machine.cpu, ' ', machine.features,
               ' ', machine.l1_bytes, ' ', machine.l2_bytes, ' ', machine.l3_bytes)};
}

}  // namespace fusewright::cpu
