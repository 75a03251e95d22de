#include "driver/gpu.hpp"

#include <algorithm>
#include <bit>

#include "driver/api.hpp"
#include "driver/blas.hpp"

namespace fusewright::cuda {
namespace {

// A kernel is timed over this many replays, since events cost as much as a short one.
constexpr int timed_replays = 20;

CUdeviceptr on_device(const char* address) { return std::bit_cast<CUdeviceptr>(address); }

// These three need the context to be current.
std::shared_ptr<CUstream_st> new_stream(const SharedConnection& connection) {
  const Driver& driver = connection->driver;
  CUstream stream = nullptr;
  driver(driver.cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return own(connection, stream, driver.cuStreamDestroy.call);
}

std::shared_ptr<CUevent_st> new_event(const SharedConnection& connection) {
  const Driver& driver = connection->driver;
  CUevent event = nullptr;
  driver(driver.cuEventCreate, &event, CU_EVENT_DEFAULT);
  return own(connection, event, driver.cuEventDestroy.call);
}

Memory new_memory(const SharedConnection& connection, int64_t bytes) {
  const Driver& driver = connection->driver;
  CUdeviceptr address = 0;
  const CUresult result = driver.cuMemAlloc.call(&address, std::max<int64_t>(bytes, 1));
  if (result == CUDA_ERROR_OUT_OF_MEMORY) fail("the device has no room for ", bytes, " more bytes");
  driver.check(driver.cuMemAlloc.name, result);
  return own(connection, std::bit_cast<char*>(address),
             [release = driver.cuMemFree.call](char* done) { release(on_device(done)); });
}

struct LoadedFunction {
  std::shared_ptr<CUmod_st> module;
  CUfunction handle = nullptr;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  // The most that a cooperative launch may have.
  int64_t resident_blocks = 0;
};

class GpuRunner : public Runner {
public:
  GpuRunner(SharedConnection connection, const std::vector<LoadedFunction>& functions,
            std::vector<Step> steps)
      : connection_(std::move(connection)),
        driver_(connection_->driver),
        functions_(functions),
        steps_(std::move(steps)) {
    const Current current(*connection_);
    stream_ = new_stream(connection_);
    if (std::ranges::any_of(steps_, [](const Step& step) { return step.gemm.has_value(); })) {
      blas_.emplace(connection_, stream_.get(), new_memory(connection_, Blas::workspace_bytes));
    }
    if (!steps_.empty()) whole_ = capture(steps_, 1);
  }

  void upload(Region to, const void* from) override {
    if (to.bytes == 0) return;
    const Current current(*connection_);
    driver_(driver_.cuMemcpyHtoDAsync, on_device(to.address), from, to.bytes, stream_.get());
    wait();
  }

  void download(void* to, Region from) override {
    if (from.bytes == 0) return;
    const Current current(*connection_);
    driver_(driver_.cuMemcpyDtoHAsync, to, on_device(from.address), from.bytes, stream_.get());
    wait();
  }

  void run(std::span<double> seconds) override {
    const Current current(*connection_);
    std::ranges::fill(seconds, 0);
    if (!seconds.empty()) return run_timed(seconds);
    if (whole_ != nullptr) driver_(driver_.cuGraphLaunch, whole_.get(), stream_.get());
    wait();
  }

private:
  using Replay = std::shared_ptr<CUgraphExec_st>;

  void wait() const { driver_(driver_.cuStreamSynchronize, stream_.get()); }

  void enqueue(Step& step) const {
    if (step.gemm) return blas_->multiply(step);
    const LoadedFunction& function = functions_[step.function];
    std::vector<void*> places(step.arguments.size());
    for (size_t i = 0; i < places.size(); ++i) places[i] = static_cast<void*>(&step.arguments[i]);
    if (!step.launch.is_cooperative) {
      return driver_(driver_.cuLaunchKernel, function.handle, step.launch.blocks, 1, 1,
                     function.threads, 1, 1, function.shared_bytes, stream_.get(), places.data(),
                     nullptr);
    }
    driver_(driver_.cuLaunchCooperativeKernel, function.handle,
            std::min(step.launch.blocks, function.resident_blocks), 1, 1, function.threads, 1, 1,
            function.shared_bytes, stream_.get(), places.data());
  }

  Replay capture(std::span<Step> steps, int times) const {
    const std::shared_lock capturing(capture_mutex);
    driver_(driver_.cuStreamBeginCapture, stream_.get(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    // The capture must end whatever happens, or this thread could make no further call.
    std::exception_ptr error;
    try {
      for (int time = 0; time < times; ++time) {
        for (Step& step : steps) enqueue(step);
      }
    } catch (...) {
      error = std::current_exception();
    }
    CUgraph graph = nullptr;
    const CUresult ended = driver_.cuStreamEndCapture.call(stream_.get(), &graph);
    const auto owner =
        graph != nullptr ? own(connection_, graph, driver_.cuGraphDestroy.call) : nullptr;
    if (error) std::rethrow_exception(error);
    driver_.check(driver_.cuStreamEndCapture.name, ended);
    CUgraphExec replay = nullptr;
    driver_(driver_.cuGraphInstantiateWithFlags, &replay, graph, 0);
    return own(connection_, replay, driver_.cuGraphExecDestroy.call);
  }

  // No kernel overwrites its own operands, so repeating one changes no result.
  void run_timed(std::span<double> seconds) {
    const auto start = new_event(connection_);
    const auto end = new_event(connection_);
    repeated_.resize(seconds.size());
    for (auto first = steps_.begin(); first != steps_.end();) {
      const size_t kernel = first->kernel;
      const auto last = std::find_if(first, steps_.end(),
                                     [&](const Step& step) { return step.kernel != kernel; });
      Replay& replay = repeated_[kernel];
      if (replay == nullptr) replay = capture({first, last}, timed_replays);
      // The first replay keeps the device busy while the timed one is queued.
      driver_(driver_.cuGraphLaunch, replay.get(), stream_.get());
      driver_(driver_.cuEventRecord, start.get(), stream_.get());
      driver_(driver_.cuGraphLaunch, replay.get(), stream_.get());
      driver_(driver_.cuEventRecord, end.get(), stream_.get());
      wait();
      float milliseconds = 0;
      driver_(driver_.elapsed_time, &milliseconds, start.get(), end.get());
      seconds[kernel] = milliseconds * 1e-3 / timed_replays;
      first = last;
    }
  }

  SharedConnection connection_;
  const Driver& driver_;
  const std::vector<LoadedFunction>& functions_;
  std::vector<Step> steps_;
  std::shared_ptr<CUstream_st> stream_;
  std::optional<Blas> blas_;
  Replay whole_;
  std::vector<Replay> repeated_;  // By kernel.
};

struct GpuModule : Module {
  std::unique_ptr<Runner> new_runner(std::vector<Step> steps, Region) const override {
    return std::make_unique<GpuRunner>(connection, functions, std::move(steps));
  }

  SharedConnection connection;
  std::vector<LoadedFunction> functions;
};

class Gpu : public Device {
public:
  Gpu(int ordinal, Compiler compiler)
      : connection_(std::make_shared<Connection>(ordinal)),
        driver_(connection_->driver),
        compiler_(std::move(compiler)) {
    limits_ = {.architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                               attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
               .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
               .cooperative = attribute(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) != 0};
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
    const auto stream = new_stream(connection_);
    driver_(driver_.cuMemcpyHtoDAsync, on_device(memory.get()), contents, bytes, stream.get());
    driver_(driver_.cuStreamSynchronize, stream.get());
    return memory;
  }

  std::unique_ptr<Module> load(const std::vector<Function>& functions, double) override {
    const std::vector<std::string> codes =
        compiler_.compile(functions, limits_.architecture, connection_->version);
    const Current current(*connection_);
    auto module = std::make_unique<GpuModule>();
    module->connection = connection_;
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
  Limits limits_;
};

}  // namespace

std::shared_ptr<Device> open_gpu(int ordinal, Compiler compiler) {
  return std::make_shared<Gpu>(ordinal, std::move(compiler));
}

}  // namespace fusewright::cuda
