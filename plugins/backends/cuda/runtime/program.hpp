// A compiled plan: its launches, and where their operands lie on the device.
#pragma once

#include <fusewright/backend.hpp>

#include "lowering/memory/storage.hpp"
#include "lowering/transform/traffic.hpp"
#include "runtime/stream_memory.hpp"

namespace fusewright::cuda {

struct Program : Executable {
  struct Call {
    size_t function = 0;
    Extent blocks = 0;
    bool is_cooperative = false;
    std::vector<BufferId> operands{};
    std::vector<Number> numbers{};
    std::optional<Gemm> gemm{};
  };
  struct Kernel {
    std::vector<Call> calls{};
    Extents buffer_bytes{};
    std::map<BufferId, Packing> packings{};
    std::map<BufferId, Memory> packed{};
    std::string schedule{};
    lowering::Cost cost{};
  };
  // If these two are given the same memory, kernels read a copy of the input.
  struct Update {
    size_t input;
    size_t output;
  };

  std::unique_ptr<RunContext> new_context() const override;
  void report(Node kernel, AttrsRef facts) const override;

  Extents input_bytes;
  Extents output_bytes;
  std::vector<Update> updates;
  std::vector<Kernel> kernels;
  std::unordered_map<Node, size_t> positions;
  std::vector<Function> functions;
  Binary binary;
  lowering::Storage storage;
  // Null if there is no device, for the reason in `why_no_device`.
  std::shared_ptr<Device> device;
  std::shared_ptr<StreamMemories> memories;
  std::string why_no_device;
  bool is_emulated = false;
  bool checks_indices = false;
  std::shared_ptr<Module> module;
  std::unordered_map<uint64_t, Memory> constants;  // By the tensor's id.
};

}  // namespace fusewright::cuda
