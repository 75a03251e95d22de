// A compiled plan: all that a run needs, and nothing that it changes. It is plain data, which
// runtime/stored.cpp saves, so a new field is a new version of that format.
#pragma once

#include <fusewright/backend.hpp>

#include "emit/abi.hpp"
#include "lowering/memory/storage.hpp"
#include "runtime/code.hpp"
#include "threads/pool.hpp"

namespace fusewright::cpu {

// The code of all kernels that have the same loops. Programs share it, so it holds no extent.
struct KernelCode {
  Image image;                   // With a function for each group that is not left to a routine.
  std::unique_ptr<Code> loaded;  // Null if it is for another processor.
  // For reports, and not saved.
  std::string loops;
  std::string schedule;
};

struct Launch {
  // As in TaskLoop.
  struct Group {
    int phase = 0;
    Extent chunks = 1;
    Extent spare_work = 0;
    Extent scratch_bytes = 0;
    // One of runtime/routines.hpp, in place of a function.
    std::string routine{};
    Extents arguments{};
  };

  std::shared_ptr<const KernelCode> code{};
  std::vector<Group> groups{};
  // For reports, and not saved.
  int64_t bytes = 0;
  double flops = 0;
  std::string tuning{};
};

struct Program {
  std::vector<Launch> launches;
  lowering::Storage storage;  // Packed weights are among its constants.
  // The processor that the code is for, in LLVM's spelling.
  std::string triple;
  std::string features;
  bool runs_here = true;
  std::unordered_map<Node, size_t> positions;  // For reports, and not saved.
};

class RunnableProgram : public Executable {
public:
  RunnableProgram(Program program, Threads threads)
      : program_(std::move(program)), threads_(threads) {}

  const Program& program() const { return program_; }
  std::unique_ptr<RunContext> new_context() const override;
  void report(Node kernel, AttrsRef facts) const override;

private:
  Program program_;
  Threads threads_;
};

}  // namespace fusewright::cpu
