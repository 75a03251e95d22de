// A compiled plan: all that a run needs, and nothing that it changes.
#pragma once

#include <fusewright/backend.hpp>

#include "emit/abi.hpp"
#include "jit/jit.hpp"
#include "lowering/memory/storage.hpp"
#include "runtime/packed_weights.hpp"
#include "schedule/cost.hpp"
#include "threads/pool.hpp"

namespace fusewright::cpu {

// The code of all kernels that have the same loops.
struct KernelCode {
  struct Group {
    int phase = 0;
    int64_t chunks = 1;
    GroupFunction function = nullptr;
    // In place of the function.
    std::optional<lowering::Sort> sorting;
    DType sorted_type = DType::Float32;
  };
  std::vector<Group> groups;
  int64_t scratch_bytes = 0;
  std::shared_ptr<Code> object;
  std::string loops;
  std::string schedule;
  Cost cost;
};

struct Launch {
  Node node;
  std::shared_ptr<const KernelCode> code;
  // By buffer; null for those that are not packed.
  std::vector<std::shared_ptr<const PackedMatrix>> packed;
};

struct Program : Executable {
  std::vector<Launch> launches;
  std::unordered_map<Node, size_t> positions;
  lowering::Storage storage;
  Threads threads;
  bool runs_here = true;

  std::unique_ptr<RunContext> new_context() const override;
  void report(Node kernel, AttrsRef facts) const override;
};

}  // namespace fusewright::cpu
