#include "warnings.hpp"

#include <atomic>
#include <mutex>

namespace fusewright::python {
namespace {

struct Pending {
  std::mutex mutex;
  std::vector<std::string> messages;
  std::atomic<bool> any{false};
};

// Never freed, since a daemon thread may still compile.
Pending& pending() {
  static auto* const all = new Pending;
  return *all;
}

// It cannot enter Python: the thread that has the GIL may be waiting for this one.
void keep(void* /*self*/, const char* message) {
  const std::lock_guard lock(pending().mutex);
  pending().messages.emplace_back(message);
  pending().any = true;
}

std::optional<std::string> take_oldest() {
  const std::lock_guard lock(pending().mutex);
  std::vector<std::string>& messages = pending().messages;
  if (messages.empty()) return std::nullopt;
  std::string oldest = std::move(messages.front());
  messages.erase(messages.begin());
  pending().any = !messages.empty();
  return oldest;
}

}  // namespace

void collect_warnings(bool collect) { fw_set_warning_handler(collect ? keep : nullptr, nullptr); }

void give_warnings() {
  while (pending().any) {
    const std::optional<std::string> message = take_oldest();
    if (message && PyErr_WarnFormat(PyExc_UserWarning, 1, "%s", message->c_str()) != 0)
      throw nb::python_error();
  }
}

}  // namespace fusewright::python
