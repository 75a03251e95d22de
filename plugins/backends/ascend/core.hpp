// A simulated core. It takes a kernel through one tile at a time, and counts what it transfers.
#pragma once

#include "units.hpp"

namespace fusewright::ascend {

// What some tiles took. Bytes are doubles, since a proposed kernel's may overflow an integer.
struct Usage {
  // Global-memory traffic of each buffer, and then of each output.
  std::vector<double> bytes;
  int64_t ub_peak = 0;
  int64_t l1_least = 0;
  double cycles = 0;

  double total_bytes() const;
};

// The data of a launch.
struct Memory {
  std::vector<Tensor> buffers;
  std::vector<Tensor> outputs;
  std::byte* ub = nullptr;
  std::byte* l1 = nullptr;
};

// First-fit placement of tiles in the unified buffer.
class UbSpace {
public:
  int64_t take(int64_t bytes);
  void give_back(int64_t offset);
  void clear() { used_.clear(); }

private:
  std::vector<std::pair<int64_t, int64_t>> used_;  // Starts and ends, in order.
};

class Core {
public:
  // With no memory it places and counts the same tiles, but moves no data and lets them overflow.
  Core(const Kernel& kernel, const Chip& chip, const Memory* memory = nullptr);

  // `grid` has the number of tiles along each axis of the kernel's space.
  void run_tile(const Shape& grid, const Ints& position);
  const Usage& usage() const { return usage_; }
  // Gives the usage, and starts counting afresh.
  Usage take_usage();

private:
  struct Tile {
    bool wanted = false;
    Box box;
    int readers = 0;
    int64_t offset = kNone;  // In the UB.
    DType dtype = DType::Float32;
  };

  bool find_share(const Sink& sink, const Shape& grid, const Ints& position, Box& box) const;
  void want(int slot, const Box& box);
  void plan_step(size_t index);
  bool is_in_ub(size_t index, size_t operand) const;
  void run_step(size_t index);
  void store(size_t index);
  void store_part(const Step& step, const std::vector<Box>& regions);

  int64_t reserve(int64_t bytes);
  void place(int slot, DType dtype);
  void load(int slot);
  void release(int slot);
  void count_read(int slot, int64_t elements);
  Tensor tensor(int slot) const;
  View view(int slot, bool in_ub) const;

  const Kernel& kernel_;
  const Chip& chip_;
  const Memory* memory_;
  Usage usage_;
  UbSpace ub_;
  std::vector<Tile> tiles_;                // By slot.
  std::vector<std::vector<Box>> regions_;  // By step.
  std::vector<Box> shares_;                // By sink.
  std::vector<bool> has_share_;
  std::vector<Tensor> totals_;  // By sink: running totals, in global memory.
};

}  // namespace fusewright::ascend
