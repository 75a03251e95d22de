// A number that threads wait on: they spin for a while, and then sleep.
#pragma once

#include <atomic>
#include <cstdint>

namespace fusewright::cpu {

class alignas(128) Signal {
public:
  uint32_t value() const { return value_.load(); }
  // Changes the value. It makes a system call only if a thread sleeps.
  void raise();

  // These return once the value is no longer `seen`.
  void spin_then_sleep(uint32_t seen);
  void sleep(uint32_t seen);

private:
  std::atomic<uint32_t> value_ = 0;
  std::atomic<uint32_t> sleepers_ = 0;
};

}  // namespace fusewright::cpu
