// Constant matrices in panels. Each is packed once, for all the programs that use it.
#pragma once

#include <functional>

#include "schedule/kernel.hpp"

namespace fusewright::cpu {

struct PackedMatrix {
  Tensor slab;  // Shared with the matrices that were packed at the same time.
  void* data = nullptr;
};

class PackedWeights {
public:
  // The matrix has its data once the next jobs have run.
  std::shared_ptr<const PackedMatrix> request(const std::shared_ptr<const Packing>& packing);
  // Allocates what was requested and is new. The jobs may run in parallel.
  std::vector<std::function<void()>> take_jobs();
  // After a failure, so that no matrix is found that was never filled.
  void forget_all() { *this = {}; }

private:
  std::unordered_map<std::string, std::weak_ptr<PackedMatrix>> known_;
  std::vector<std::pair<std::shared_ptr<const Packing>, std::shared_ptr<PackedMatrix>>> pending_;
};

}  // namespace fusewright::cpu
