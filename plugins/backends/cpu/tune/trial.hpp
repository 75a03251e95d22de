// One kernel by itself, on operands of zeros at the hints of its extents, so that it can be timed.
#pragma once

#include "backend.hpp"
#include "runtime/packed_weights.hpp"

namespace fusewright::cpu {

class Trial {
public:
  // What the trials of one kernel's schedules have in common.
  struct Shared {
    const PlanCompiler::Workers& workers;
    std::map<std::pair<Buffer::Kind, int>, Tensor> operands{};
    PackedWeights weights{};
  };

  // `symbols` are the hints of those that the code reads.
  Trial(const Kernel& kernel, Launch launch, const Ints& symbols, Shared& shared);

  // The least of a few runs.
  double seconds() const;

private:
  std::vector<std::shared_ptr<const PackedMatrix>> matrices_;
  std::unique_ptr<Executable> executable_;
  std::unique_ptr<RunContext> context_;
  Tensor arena_;
};

}  // namespace fusewright::cpu
