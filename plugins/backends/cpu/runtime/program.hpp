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

// The code of all kernels that have the same loops. Programs share it, so it holds no extent.
struct KernelCode {
  std::vector<GroupFunction> functions;  // By group; null for a sort.
  std::shared_ptr<Code> object;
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
    // In place of a function.
    std::optional<Sort> sort{};
    DType sorted_type = DType::Float32;
  };

  Node node;
  std::shared_ptr<const KernelCode> code;
  // By buffer; null for those that are not packed.
  std::vector<std::shared_ptr<const PackedMatrix>> packed;
  std::vector<Group> groups;
  Cost cost;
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
