#include "cli/signals.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <fusewright/types.hpp>

namespace fusewright::cli {
namespace {

std::array<char, 256> current_activity{};
std::atomic<bool> deferring = false;
std::atomic<int> deferred_signal = 0;

void report_crash(int signal) {
  for (const char* part : {"internal error: crashed with SIG", sigabbrev_np(signal), " ",
                           static_cast<const char*>(current_activity.data()), "\n"}) {
    if (::write(STDERR_FILENO, part, std::strlen(part)) < 0) break;
  }
  ::_exit(1);
}

// Ends by the signal itself, which is how a shell learns that its user gave up.
void interrupt(int signal) {
  deferred_signal = signal;
  if (deferring) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// A signal that a sanitiser handles, or that the parent had ignored, is left so.
void handle(int signal, void (*handler)(int), int flags) {
  struct sigaction action{};
  if (::sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  action.sa_handler = handler;
  action.sa_flags = flags;
  ::sigaction(signal, &action, nullptr);
}

}  // namespace

void handle_signals() {
  static std::array<char, 1 << 16> spare_stack;
  const stack_t stack{.ss_sp = spare_stack.data(), .ss_flags = 0, .ss_size = spare_stack.size()};
  stack_t present{};
  if (::sigaltstack(nullptr, &present) == 0 && (present.ss_flags & SS_DISABLE) != 0)
    ::sigaltstack(&stack, nullptr);
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT})
    handle(signal, report_crash, SA_ONSTACK);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) handle(signal, interrupt, SA_RESTART);
  for (const int signal : {SIGPIPE, SIGXFSZ}) handle(signal, SIG_IGN, 0);
}

void set_activity(std::string_view activity) {
  current_activity.at(activity.copy(current_activity.data(), current_activity.size() - 1)) = '\0';
}

DeferInterrupts::DeferInterrupts() { deferring = true; }

DeferInterrupts::~DeferInterrupts() {
  deferring = false;
  if (deferred_signal != 0) interrupt(deferred_signal);
}

void DeferInterrupts::poll() const {
  if (deferred_signal != 0) fail("interrupted");
}

}  // namespace fusewright::cli
