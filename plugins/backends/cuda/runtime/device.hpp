// What the backend needs of a GPU, or of the emulator.
#pragma once

#include <fusewright/c/device.h>

#include <array>
#include <memory>

#include "print/kernel.hpp"

namespace fusewright::cuda {

// Owns memory of the device, and holds its address there.
using Memory = std::shared_ptr<char>;

struct Region {
  char* address = nullptr;
  int64_t bytes = 0;
  bool operator==(const Region&) const = default;
};

// A queue of work, as the driver knows it.
using Stream = fw_stream;

enum class Direction { ToDevice, ToHost, OnDevice };

// As in the prelude.
struct Status {
  struct Fault {
    uint64_t bad_extent = 0;
    int64_t bad_index = 0;
  };
  Fault fault;
  uint32_t arrived = 0;
  uint32_t barriers_passed = 0;
  std::array<uint32_t, status_counters> counters{};
};

// One launch, or one call of cuBLAS.
struct Step {
  size_t kernel = 0;    // Among the Fused nodes of the plan.
  size_t function = 0;  // Among those of the module.
  int64_t blocks = 0;
  bool is_cooperative = false;
  // Each is an address or a number. A parameter of 32 bits reads the low half.
  std::vector<long long> arguments{};
  // All that it may touch. For cuBLAS: the left operand, the right one, the result, any bias, and a
  // workspace.
  std::vector<Region> regions{};
  std::optional<GemmCall> gemm{};
};

// From run to run, only their sizes and addresses change.
struct Steps {
  std::vector<Step> list;
  std::vector<Region> scratch;  // What these hold when a run starts must not matter.
  uint64_t version = 0;         // It changes whenever anything else does.
};

// Runs the steps of one plan again and again.
class Runner {
public:
  virtual ~Runner() = default;
  // It may return before the work is done.
  virtual void run(const Steps& steps, Stream stream) = 0;
  // Likewise, but one by one, as a stream needs that is being captured.
  virtual void launch_each(const Steps& steps, Stream stream) { run(steps, stream); }
  // Runs them, and gives the time of each kernel.
  virtual void time(const Steps& steps, Stream stream, std::span<double> seconds) = 0;
};

struct AccessCounts {
  int64_t global_sectors = 0;  // Of 32 bytes, once for each instruction of a warp that touches one.
  int64_t bank_conflicts = 0;  // Passes over shared memory beyond the first.
};

// The compiled functions of one plan.
class Module {
public:
  virtual ~Module() = default;
  virtual std::unique_ptr<Runner> new_runner() const = 0;
  // Of the latest run, where the emulator counts them.
  virtual std::optional<AccessCounts> counts() const { return std::nullopt; }
};

class Device {
public:
  virtual ~Device() = default;
  virtual Limits limits() const = 0;
  virtual fw_device_id id() const = 0;
  // Aligned to 256 bytes. `contents` may be null.
  virtual Memory allocate(int64_t bytes, const void* contents) = 0;
  // Memory of the host that a copy can use while the host goes on.
  virtual Memory allocate_pinned(int64_t bytes) = 0;
  virtual std::shared_ptr<void> new_stream() = 0;
  // Both sides must stay as they are until the stream has been waited for.
  virtual void copy(void* to, const void* from, int64_t bytes, Direction direction,
                    Stream stream) = 0;
  virtual void wait(Stream stream) = 0;
  // Notes how much work the stream has been given. It makes the marker if that is null.
  virtual void mark(std::shared_ptr<void>& marker, Stream stream) = 0;
  virtual void wait_for_marker(void* marker) noexcept = 0;
  // As in fw_device_def.
  virtual void* allocate_on(int64_t bytes, Stream stream) = 0;
  virtual void free_on(void* address, Stream stream) noexcept = 0;
  virtual void order(Stream earlier, Stream later) = 0;
  virtual bool is_capturing(Stream stream) const = 0;
  // It differs wherever compile() would, for the same functions.
  virtual std::string identity() const = 0;
  // `work` is a rough count of the operations in a run.
  virtual Binary compile(const std::vector<Function>& functions, double work) const = 0;
  // It declines code that it cannot run. The functions outlive the module, and need no text.
  virtual std::unique_ptr<Module> load(const std::vector<Function>& functions,
                                       const Binary& binary) = 0;
};

}  // namespace fusewright::cuda
