// The part of the CPU backend that needs LLVM. It is a library of its own, loaded when first
// needed, so that saved and cached programs start without it.
#pragma once

#include "runtime/program.hpp"

namespace fusewright::cpu {

class PlanCompiler {
public:
  // The plugin's threads, so that the process has one pool.
  struct Workers {
    Threads threads;
    decltype(&run_in_parallel) run;
    std::unique_ptr<Executable> (*make_runnable)(Program, Threads);
  };

  virtual ~PlanCompiler() = default;
  virtual Target target() const = 0;
  virtual Price price(Graph body) const = 0;
  virtual Program compile(Graph plan) = 0;
};

}  // namespace fusewright::cpu

// The library's only export. The caller owns the result.
extern "C" FW_API fusewright::cpu::PlanCompiler* fusewright_cpu_compiler(
    const fw_attrs* options, const fw_attrs* settings,
    const fusewright::cpu::PlanCompiler::Workers* workers);
