#include "driver/gpu.hpp"

#include <algorithm>
#include <bit>
#include <mutex>

#include "driver/runner.hpp"

namespace fusewright::cuda {
namespace {

constexpr int32_t dlpack_cuda = 2;
// So much of what tensors have freed stays in their pool.
constexpr cuuint64_t kept_pool_bytes = 1 << 30;

CUdeviceptr on_device(const void* address) { return std::bit_cast<CUdeviceptr>(address); }

void check_room(const Driver& driver, const char* call, CUresult result, int64_t bytes) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) fail("the device has no room for ", bytes, " more bytes");
  driver.check(call, result);
}

// It needs the context to be current.
Memory new_memory(const SharedConnection& connection, int64_t bytes) {
  const Driver& driver = connection->driver;
  CUdeviceptr address = 0;
  const CUresult result = driver.cuMemAlloc.call(&address, std::max<int64_t>(bytes, 1));
  check_room(driver, driver.cuMemAlloc.name, result, bytes);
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
        replays_(replays),
        ordinal_(ordinal) {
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

  ~Gpu() override {
    if (const Current current{*connection_, std::nothrow}) {
      for (void* address : unfreed_) driver_.cuMemFree.call(on_device(address));
    }
  }

  Limits limits() const override { return limits_; }
  fw_device_id id() const override { return {dlpack_cuda, ordinal_}; }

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

  void mark(std::shared_ptr<void>& marker, Stream stream) override {
    const Current current(*connection_);
    if (marker == nullptr) marker = make_event(connection_, CU_EVENT_DISABLE_TIMING);
    driver_(driver_.cuEventRecord, static_cast<CUevent>(marker.get()),
            static_cast<CUstream>(stream));
  }

  void wait_for_marker(void* marker) noexcept override {
    if (const Current current{*connection_, std::nothrow})
      driver_.cuEventSynchronize.call(static_cast<CUevent>(marker));
  }

  void* allocate_on(int64_t bytes, Stream stream) override {
    const Current current(*connection_);
    CUdeviceptr address = 0;
    const CUresult result = driver_.cuMemAllocFromPoolAsync.call(&address, bytes, pool(),
                                                                 static_cast<CUstream>(stream));
    check_room(driver_, driver_.cuMemAllocFromPoolAsync.name, result, bytes);
    return std::bit_cast<void*>(address);
  }

  // During a capture it would become part of the graph, so it is put off.
  void free_on(void* address, Stream stream) noexcept override {
    const Current current(*connection_, std::nothrow);
    auto* queue = static_cast<CUstream>(stream);
    CUstreamCaptureStatus status{};
    if (current && driver_.cuStreamIsCapturing.call(queue, &status) == CUDA_SUCCESS &&
        status == CU_STREAM_CAPTURE_STATUS_NONE &&
        driver_.cuMemFreeAsync.call(on_device(address), queue) == CUDA_SUCCESS) {
      return;
    }
    const std::lock_guard lock(pool_mutex_);
    unfreed_.push_back(address);
  }

  void order(Stream earlier, Stream later) override {
    std::shared_ptr<void> marker;
    mark(marker, earlier);
    const Current current(*connection_);
    driver_(driver_.cuStreamWaitEvent, static_cast<CUstream>(later),
            static_cast<CUevent>(marker.get()), 0U);
  }

  // Every use of a caller's stream starts here.
  bool is_capturing(Stream stream) const override {
    if (std::bit_cast<uintptr_t>(stream) == 2)
      fail("cudaStreamPerThread names another stream in each thread: give a stream of your own");
    const Current current(*connection_);
    CUstreamCaptureStatus status{};
    driver_(driver_.cuStreamIsCapturing, static_cast<CUstream>(stream), &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  std::string identity() const override {
    return text("sm_", limits_.architecture, ' ', limits_.multiprocessors, ' ', limits_.cooperative,
                ' ', limits_.shared_bytes, ' ', connection_->version);
  }

  Binary compile(const std::vector<Function>& functions, double) const override {
    return compiler_.compile(functions, limits_.architecture, connection_->version);
  }

  std::unique_ptr<Module> load(const std::vector<Function>& functions,
                               const Binary& binary) override {
    if (!functions.empty()) require_runnable(functions, binary);
    const Current current(*connection_);
    auto module = std::make_unique<GpuModule>();
    module->connection = connection_;
    module->replays = replays_;
    for (size_t i = 0; i < functions.size(); ++i) {
      module->functions.push_back(load_one(functions[i], binary.images.at(i)));
    }
    return module;
  }

private:
  // Machine code runs on later devices of its own major version, and PTX on all later ones.
  void require_runnable(const std::vector<Function>& functions, const Binary& binary) const {
    const int own = limits_.architecture;
    bool fits = false;
    for (int older = oldest_architecture; older <= own; ++older) {
      fits |= binary.target == text("compute_", older) ||
              (binary.target == text("sm_", older) && older / 10 == own / 10);
    }
    const auto refuse = [&](const auto&... why) {
      decline(why..., " (`fusewright compile --isa sm_", own, "` makes code for it)");
    };
    if (!fits) refuse("its code is for ", binary.target, ", and this device is sm_", own);
    for (const Function& function : functions) {
      if (function.shared_bytes <= limits_.shared_bytes) continue;
      refuse("a kernel needs ", function.shared_bytes,
             " bytes of shared memory, and this device has ", limits_.shared_bytes);
    }
  }

  // The device's default pool would give its memory back at every synchronisation.
  CUmemoryPool pool() {
    const std::lock_guard lock(pool_mutex_);
    if (pool_ != nullptr) return pool_.get();
    CUmemPoolProps properties{};
    properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    properties.location.id = ordinal_;
    CUmemoryPool made = nullptr;
    driver_(driver_.cuMemPoolCreate, &made, &properties);
    pool_ = own(connection_, made, driver_.cuMemPoolDestroy.call);
    cuuint64_t kept = kept_pool_bytes;
    driver_(driver_.cuMemPoolSetAttribute, made, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
    return made;
  }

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
  int ordinal_;
  Limits limits_;
  std::mutex pool_mutex_;
  std::shared_ptr<CUmemPoolHandle_st> pool_;
  std::vector<void*> unfreed_;
};

}  // namespace

std::shared_ptr<Device> open_gpu(int ordinal, Compiler compiler, bool replays) {
  return std::make_shared<Gpu>(ordinal, std::move(compiler), replays);
}

}  // namespace fusewright::cuda
