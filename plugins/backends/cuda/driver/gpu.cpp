#include "driver/gpu.hpp"

#include <algorithm>
#include <bit>

#include "driver/runner.hpp"

namespace fusewright::cuda {
namespace {

CUdeviceptr on_device(const void* address) { return std::bit_cast<CUdeviceptr>(address); }

// It needs the context to be current.
Memory new_memory(const SharedConnection& connection, int64_t bytes) {
  const Driver& driver = connection->driver;
  CUdeviceptr address = 0;
  const CUresult result = driver.cuMemAlloc.call(&address, std::max<int64_t>(bytes, 1));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) fail("the device has no room for ", bytes, " more bytes");
  driver.check(driver.cuMemAlloc.name, result);
  return own(connection, std::bit_cast<char*>(address),
             [release = driver.cuMemFree.call](char* done) { release(on_device(done)); });
}

struct GpuModule : Module {
  std::unique_ptr<Runner> new_runner() const override {
    return new_gpu_runner(connection, functions, replays);
  }

  SharedConnection connection;
  std::vector<LoadedFunction> functions;
  bool replays = true;
};

class Gpu : public Device {
public:
  Gpu(int ordinal, Compiler compiler, bool replays)
      : connection_(std::make_shared<Connection>(ordinal)),
        driver_(connection_->driver),
        compiler_(std::move(compiler)),
        replays_(replays) {
    limits_ = {.architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                               attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
               .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
               .cooperative = attribute(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) != 0,
               .shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
    if (limits_.architecture < oldest_architecture) {
      fail("device ", ordinal, " is sm_", limits_.architecture, ", older than sm_",
           oldest_architecture);
    }
  }

  Limits limits() const override { return limits_; }

  Memory allocate(int64_t bytes, const void* contents) override {
    const Current current(*connection_);
    Memory memory = new_memory(connection_, bytes);
    if (contents == nullptr || bytes == 0) return memory;
    const std::shared_ptr<void> stream = new_stream();
    copy(memory.get(), contents, bytes, Direction::ToDevice, stream.get());
    wait(stream.get());
    return memory;
  }

  Memory allocate_pinned(int64_t bytes) override {
    const Current current(*connection_);
    void* address = nullptr;
    driver_(driver_.cuMemHostAlloc, &address, bytes, 0U);
    return own(connection_, static_cast<char*>(address), driver_.cuMemFreeHost.call);
  }

  std::shared_ptr<void> new_stream() override {
    const Current current(*connection_);
    return make_stream(connection_);
  }

  void copy(void* to, const void* from, int64_t bytes, Direction direction,
            Stream stream) override {
    if (bytes == 0) return;
    const Current current(*connection_);
    auto* queue = static_cast<CUstream>(stream);
    if (direction == Direction::ToDevice) {
      driver_(driver_.cuMemcpyHtoDAsync, on_device(to), from, bytes, queue);
    } else if (direction == Direction::ToHost) {
      driver_(driver_.cuMemcpyDtoHAsync, to, on_device(from), bytes, queue);
    } else {
      driver_(driver_.cuMemcpyDtoDAsync, on_device(to), on_device(from), bytes, queue);
    }
  }

  void wait(Stream stream) override {
    const Current current(*connection_);
    driver_(driver_.cuStreamSynchronize, static_cast<CUstream>(stream));
  }

  std::unique_ptr<Module> load(const std::vector<Function>& functions, double) override {
    const std::vector<std::string> codes =
        compiler_.compile(functions, limits_.architecture, connection_->version);
    const Current current(*connection_);
    auto module = std::make_unique<GpuModule>();
    module->connection = connection_;
    module->replays = replays_;
    for (size_t i = 0; i < functions.size(); ++i) {
      module->functions.push_back(load_one(functions[i], codes[i]));
    }
    return module;
  }

private:
  int attribute(CUdevice_attribute which) const {
    int value = 0;
    driver_(driver_.cuDeviceGetAttribute, &value, which, connection_->device);
    return value;
  }

  LoadedFunction load_one(const Function& function, const std::string& code) const {
    CUmodule module = nullptr;
    driver_(driver_.cuModuleLoadData, &module, code.data());
    LoadedFunction loaded{.module = own(connection_, module, driver_.cuModuleUnload.call),
                          .threads = static_cast<unsigned>(function.threads),
                          .shared_bytes = static_cast<unsigned>(function.shared_bytes)};
    driver_(driver_.cuModuleGetFunction, &loaded.handle, module, function.name.c_str());
    if (function.shared_bytes > max_shared_bytes) {
      driver_(driver_.cuFuncSetAttribute, loaded.handle,
              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function.shared_bytes);
    }
    int blocks = 0;
    driver_(driver_.cuOccupancyMaxActiveBlocksPerMultiprocessor, &blocks, loaded.handle,
            function.threads, loaded.shared_bytes);
    if (blocks == 0) fail("no block of the kernel ", function.name, " fits on the device");
    loaded.resident_blocks = blocks * limits_.multiprocessors;
    return loaded;
  }

  SharedConnection connection_;
  const Driver& driver_;
  Compiler compiler_;
  bool replays_;
  Limits limits_;
};

}  // namespace

std::shared_ptr<Device> open_gpu(int ordinal, Compiler compiler, bool replays) {
  return std::make_shared<Gpu>(ordinal, std::move(compiler), replays);
}

}  // namespace fusewright::cuda
