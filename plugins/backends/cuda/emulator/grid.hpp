// Runs a launch on the host, with a fiber for each thread.
#pragma once

#include <memory>

#include "emulator/hooks.hpp"
#include "runtime/device.hpp"

namespace fusewright::cuda {

// Every bit is set in memory that nothing has written: a float is NaN, and an integer -1.
constexpr int poison = 0xFF;

class Grid {
public:
  Grid();
  ~Grid();

  // Fails if a thread strays from the step's regions, or if the threads wait for ever.
  // Each launch takes its blocks and warps in another order. `counts` may be null.
  void launch(Entry entry, const Function& function, const Step& step, AccessCounts* counts);

private:
  class Machine;
  std::unique_ptr<Machine> machine_;
};

}  // namespace fusewright::cuda
