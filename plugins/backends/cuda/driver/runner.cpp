// The steps are captured once. When sizes or addresses change, the nodes of the kernels that they
// touch get new parameters. A call of cuBLAS cannot be changed in that way, so while those keep
// changing, the steps are launched one by one.
#include "driver/runner.hpp"

#include <algorithm>

#include "driver/biased_blas.hpp"
#include "driver/blas.hpp"

namespace fusewright::cuda {
namespace {

// A kernel is timed over this many replays, since events cost as much as a short one.
constexpr int timed_replays = 20;

bool has_same_product(const Step& a, const Step& b) {
  return !a.gemm || (a.gemm == b.gemm && a.regions == b.regions);
}

class GpuRunner : public Runner {
public:
  GpuRunner(SharedConnection connection, const std::vector<LoadedFunction>& functions, bool replays)
      : connection_(std::move(connection)),
        driver_(connection_->driver),
        functions_(functions),
        replays_(replays) {}

  void run(const Steps& steps, Stream stream) override {
    if (steps.list.empty()) return;
    const Current current(*connection_);
    open_library(steps);
    auto* queue = static_cast<CUstream>(stream);
    if (replays_ && prepare_replay(steps))
      return driver_(driver_.cuGraphLaunch, whole_.runnable.get(), queue);
    launch_each(steps, stream);
  }

  void launch_each(const Steps& steps, Stream stream) override {
    const Current current(*connection_);
    open_library(steps);
    for (const Step& step : steps.list) enqueue(step, static_cast<CUstream>(stream));
  }

  // No kernel overwrites its own operands, so repeating one changes no result.
  void time(const Steps& steps, Stream stream, std::span<double> seconds) override {
    const Current current(*connection_);
    open_library(steps);
    auto* queue = static_cast<CUstream>(stream);
    const auto start = make_event(connection_, CU_EVENT_DEFAULT);
    const auto end = make_event(connection_, CU_EVENT_DEFAULT);
    std::ranges::fill(seconds, 0);
    if (std::exchange(timed_version_, steps.version) != steps.version) repeated_.clear();
    repeated_.resize(seconds.size());
    for (auto first = steps.list.begin(); first != steps.list.end();) {
      const size_t kernel = first->kernel;
      const auto last = std::find_if(first, steps.list.end(),
                                     [&](const Step& step) { return step.kernel != kernel; });
      std::shared_ptr<CUgraphExec_st>& replay = repeated_[kernel];
      if (replay == nullptr) replay = capture({first, last}, timed_replays).runnable;
      // The first replay keeps the device busy while the timed one is queued.
      driver_(driver_.cuGraphLaunch, replay.get(), queue);
      driver_(driver_.cuEventRecord, start.get(), queue);
      driver_(driver_.cuGraphLaunch, replay.get(), queue);
      driver_(driver_.cuEventRecord, end.get(), queue);
      driver_(driver_.cuStreamSynchronize, queue);
      float milliseconds = 0;
      driver_(driver_.elapsed_time, &milliseconds, start.get(), end.get());
      seconds[kernel] = milliseconds * 1e-3 / timed_replays;
      first = last;
    }
  }

private:
  struct Replay {
    std::shared_ptr<CUgraph_st> graph;  // It owns the nodes.
    std::shared_ptr<CUgraphExec_st> runnable;
    std::vector<CUgraphNode> nodes;  // By step; null for cuBLAS.
  };

  void open_library(const Steps& steps) {
    for (const Step& step : steps.list) {
      if (step.gemm && step.gemm->has_bias() && !biased_blas_) biased_blas_.emplace(connection_);
      if (step.gemm && !step.gemm->has_bias() && !blas_) blas_.emplace(connection_);
    }
  }

  // False if the steps had better be launched one by one.
  bool prepare_replay(const Steps& steps) {
    const bool has_graph = whole_.runnable != nullptr;
    if (has_graph && replayed_version_ == steps.version) return true;
    if (has_graph && std::ranges::equal(steps.list, replayed_, has_same_product)) {
      for (size_t i = 0; i < replayed_.size(); ++i) update(steps.list[i], i);
    } else if (has_graph && std::exchange(launched_version_, steps.version) != steps.version) {
      return false;
    } else {
      whole_ = capture(steps.list, 1);
      replayed_ = steps.list;
    }
    replayed_version_ = steps.version;
    return true;
  }

  void update(const Step& step, size_t position) {
    Step& known = replayed_[position];
    if (step.gemm || (step.blocks == known.blocks && step.arguments == known.arguments)) return;
    const CUDA_KERNEL_NODE_PARAMS launch = parameters_of(step);
    driver_(driver_.cuGraphExecKernelNodeSetParams, whole_.runnable.get(), whole_.nodes[position],
            &launch);
    known = step;
  }

  // They are valid until the next call.
  CUDA_KERNEL_NODE_PARAMS parameters_of(const Step& step) {
    const LoadedFunction& function = functions_[step.function];
    places_.clear();
    for (const long long& argument : step.arguments)
      places_.push_back(const_cast<long long*>(&argument));
    CUDA_KERNEL_NODE_PARAMS launch{};
    launch.func = function.handle;
    launch.gridDimX =
        step.is_cooperative ? std::min(step.blocks, function.resident_blocks) : step.blocks;
    launch.blockDimX = function.threads;
    launch.gridDimY = launch.gridDimZ = launch.blockDimY = launch.blockDimZ = 1;
    launch.sharedMemBytes = function.shared_bytes;
    launch.kernelParams = places_.data();
    return launch;
  }

  void enqueue(const Step& step, CUstream stream) {
    if (step.gemm && step.gemm->has_bias()) return biased_blas_->multiply(step, stream);
    if (step.gemm) return blas_->multiply(step, stream);
    const CUDA_KERNEL_NODE_PARAMS launch = parameters_of(step);
    if (step.is_cooperative) {
      return driver_(driver_.cuLaunchCooperativeKernel, launch.func, launch.gridDimX, 1, 1,
                     launch.blockDimX, 1, 1, launch.sharedMemBytes, stream, launch.kernelParams);
    }
    driver_(driver_.cuLaunchKernel, launch.func, launch.gridDimX, 1, 1, launch.blockDimX, 1, 1,
            launch.sharedMemBytes, stream, launch.kernelParams, nullptr);
  }

  // What the next node would wait for is the one that was captured last.
  CUgraphNode latest_node(CUstream stream) const {
    CUstreamCaptureStatus status{};
    const CUgraphNode* nodes = nullptr;
    size_t count = 0;
    driver_(driver_.capture_info, stream, &status, nullptr, nullptr, &nodes, &count);
    if (count != 1)
      fail("the driver captured a kernel as ", count, " nodes; set backend.graphs=false");
    return nodes[0];
  }

  // On a stream of its own, since the default one cannot be captured.
  Replay capture(std::span<const Step> steps, int times) {
    if (capture_stream_ == nullptr) capture_stream_ = make_stream(connection_);
    CUstream stream = capture_stream_.get();
    Replay replay;
    const std::shared_lock capturing(capture_mutex);
    driver_(driver_.cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    // The capture must end whatever happens, or this thread could make no further call.
    std::exception_ptr error;
    try {
      for (int time = 0; time < times; ++time) {
        for (const Step& step : steps) {
          enqueue(step, stream);
          replay.nodes.push_back(step.gemm ? nullptr : latest_node(stream));
        }
      }
    } catch (...) {
      error = std::current_exception();
    }
    CUgraph graph = nullptr;
    const CUresult ended = driver_.cuStreamEndCapture.call(stream, &graph);
    if (graph != nullptr) replay.graph = own(connection_, graph, driver_.cuGraphDestroy.call);
    if (error) std::rethrow_exception(error);
    driver_.check(driver_.cuStreamEndCapture.name, ended);
    CUgraphExec runnable = nullptr;
    driver_(driver_.cuGraphInstantiateWithFlags, &runnable, graph, 0);
    replay.runnable = own(connection_, runnable, driver_.cuGraphExecDestroy.call);
    return replay;
  }

  SharedConnection connection_;
  const Driver& driver_;
  const std::vector<LoadedFunction>& functions_;
  bool replays_;
  std::shared_ptr<CUstream_st> capture_stream_;
  std::optional<Blas> blas_;
  std::optional<BiasedBlas> biased_blas_;
  std::vector<void*> places_;
  Replay whole_;
  std::vector<Step> replayed_;  // What `whole_` would do.
  uint64_t replayed_version_ = 0;
  uint64_t launched_version_ = 0;
  uint64_t timed_version_ = 0;
  std::vector<std::shared_ptr<CUgraphExec_st>> repeated_;  // By kernel.
};

}  // namespace

std::unique_ptr<Runner> new_gpu_runner(SharedConnection connection,
                                       const std::vector<LoadedFunction>& functions, bool replays) {
  return std::make_unique<GpuRunner>(std::move(connection), functions, replays);
}

}  // namespace fusewright::cuda
