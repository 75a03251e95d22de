// Warnings, each of which a process gives once.
#include <fusewright/c/types.h>

#include <cstdio>
#include <mutex>
#include <string>
#include <unordered_set>

#include "ir/thread_log.hpp"

namespace {

struct Warnings {
  std::mutex mutex;
  std::unordered_set<size_t> given;  // Hashes, since a message may be long.
  void (*handler)(void*, const char*) = nullptr;
  void* self = nullptr;
};

// Never destroyed, since a warning may come while the process exits.
Warnings& warnings() {
  static auto* const all = new Warnings;
  return *all;
}

}  // namespace

void fw_warn(const char* message) {
  fusewright::core::ThreadLog<fusewright::core::GivenWarning>::note({message});
  std::unique_lock lock(warnings().mutex);
  if (!warnings().given.insert(std::hash<std::string_view>()(message)).second) return;
  const auto handler = warnings().handler;
  void* self = warnings().self;
  lock.unlock();
  if (handler != nullptr) return handler(self, message);
  std::fprintf(stderr, "fusewright: warning: %s\n", message);
}

void fw_set_warning_handler(void (*handler)(void* self, const char* message), void* self) {
  const std::lock_guard lock(warnings().mutex);
  warnings().handler = handler;
  warnings().self = self;
}
