#include "threads/signal.hpp"

#include <linux/futex.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <cstdlib>

namespace fusewright::cpu {
namespace {

using namespace std::chrono_literals;

// Long enough to bridge an uneven phase, or a caller's work between two runs. On two cores, 20 us
// made models a tenth slower, and yielding in place of sleeping was worse beside busy processes.
std::chrono::microseconds spin_time() {
  const char* policy = std::getenv("OMP_WAIT_POLICY");
  return policy != nullptr && strcasecmp(policy, "passive") == 0 ? 0us : 500us;
}

const std::chrono::microseconds spin = spin_time();

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

}  // namespace

// std::atomic::wait would not do: it yields first, which on a busy core costs a whole time slice.
void Signal::raise() {
  ++value_;
  if (sleepers_ > 0) syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

void Signal::sleep(uint32_t seen) {
  ++sleepers_;
  while (value_ == seen) syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
  --sleepers_;
}

void Signal::spin_then_sleep(uint32_t seen) {
  const auto start = std::chrono::steady_clock::now();
  do {
    for (int turn = 0; turn < 16; ++turn) {
      if (value_ != seen) return;
      relax();
    }
  } while (std::chrono::steady_clock::now() < start + spin);
  sleep(seen);
}

}  // namespace fusewright::cpu
