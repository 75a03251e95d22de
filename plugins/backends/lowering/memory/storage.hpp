// Where each buffer of each kernel of a plan lies during a run. Values between kernels, and between
// the phases of one, share one arena by their lifetimes. A Reshape between kernels is only a view.
#pragma once

#include "lowering/ir/stage.hpp"
#include "lowering/memory/memory_plan.hpp"

namespace fusewright::lowering {

struct Location {
  enum class Kind { Elsewhere, Input, Output, Constant, Arena };
  Kind kind = Kind::Elsewhere;
  // Among the plan's inputs or outputs, or among the buffers of the arena.
  int64_t position = 0;
  Tensor constant{};
};

// An output that no kernel writes. It is filled after the last one.
struct Copy {
  Location from;
  size_t output;
  Extent bytes;
};

// If this output is given the memory of the input that it updates, the input must first be saved.
struct Snapshot {
  size_t input;
  size_t output;
  Extent bytes;
  int64_t position;  // In the arena.
};

struct Storage {
  std::vector<std::vector<Location>> buffers;  // By kernel and buffer.
  std::vector<Copy> copies;
  std::vector<Snapshot> snapshots;
  size_t input_count = 0;
  MemoryPlan arena;
};

class StoragePlanner {
public:
  explicit StoragePlanner(Graph plan);

  // The kernels must come in order.
  void add(Node node, const std::vector<Buffer>& buffers, const std::vector<PhasedStage>& stages);
  Storage finish(int64_t alignment);

private:
  Value owner(Value value) const;
  Location locate(Value value, int64_t step);
  Location reserve(Extent bytes, int64_t step);
  void reuse_dead_operands(Node node, const std::vector<Buffer>& buffers,
                           const std::vector<PhasedStage>& stages);
  void find_hazards(const std::vector<Buffer>& buffers, const std::vector<PhasedStage>& stages,
                    const std::vector<Location>& locations);

  Graph plan_;
  Storage storage_;
  std::unordered_map<Value, Value> viewed_;
  std::unordered_map<Value, Node> last_readers_;
  std::unordered_map<Value, Location> locations_;
  std::vector<Lifetime> lifetimes_;
  int64_t step_ = 0;
  // By input: the outputs that update it and have been written.
  std::vector<std::vector<size_t>> overwritten_by_;
  std::vector<char> needs_snapshot_;
};

}  // namespace fusewright::lowering
