// What the backend needs of a GPU, or of the emulator.
#pragma once

#include <memory>

#include "print/kernel.hpp"

namespace fusewright::cuda {

// Owns memory of the device, and holds its address there.
using Memory = std::shared_ptr<char>;

struct Region {
  char* address = nullptr;
  int64_t bytes = 0;
};

// As in the prelude.
struct Status {
  uint64_t bad_extent = 0;
  int64_t bad_index = 0;
  uint32_t arrived = 0;
  uint32_t barriers_passed = 0;
};

// One launch, or one call of cuBLAS.
struct Step {
  size_t kernel = 0;    // Among the Fused nodes of the plan.
  size_t function = 0;  // Among those of the module.
  Launch launch{};
  std::vector<void*> arguments{};
  // All that it may touch. For cuBLAS: the left operand, the right one and the result.
  std::vector<Region> regions{};
  std::optional<Gemm> gemm{};
};

// Runs a list of steps again and again. Each call returns when its work is done.
class Runner {
public:
  virtual ~Runner() = default;
  virtual void upload(Region to, const void* from) = 0;
  virtual void download(void* to, Region from) = 0;
  // `seconds` is empty, or gets the time of each kernel.
  virtual void run(std::span<double> seconds) = 0;
};

// The compiled functions of one plan.
class Module {
public:
  virtual ~Module() = default;
  // What `scratch` holds when a run starts must not matter.
  virtual std::unique_ptr<Runner> new_runner(std::vector<Step> steps, Region scratch) const = 0;
};

class Device {
public:
  virtual ~Device() = default;
  virtual Limits limits() const = 0;
  // Aligned to 256 bytes. `contents` may be null.
  virtual Memory allocate(int64_t bytes, const void* contents) = 0;
  // `work` is a rough count of the operations in a run. The functions outlive the module.
  virtual std::unique_ptr<Module> load(const std::vector<Function>& functions, double work) = 0;
};

}  // namespace fusewright::cuda
