#include <cuda.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <utility>

#include "mock.hpp"

using Actions = std::vector<std::function<void()>>;

using Nodes = std::vector<std::shared_ptr<CUgraphNode_st>>;

struct CUstream_st {
  Nodes nodes;
  CUgraphNode latest = nullptr;
  bool is_capturing = false;
  Actions captured;
  Actions pending;  // Nothing happens before the host waits.
};
// A kernel, by its place among the actions of a capture.
struct CUgraphNode_st {
  size_t position = 0;
  CUfunction function = nullptr;
  bool is_cooperative = false;
};
struct CUgraph_st {
  Nodes nodes;
  Actions actions;
};
struct CUgraphExec_st {
  Actions actions;
  std::vector<std::weak_ptr<CUgraphNode_st>> nodes;
};
struct CUevent_st {
  size_t work_before = 0;
  CUstream stream = nullptr;  // Null once it has been reached.
};
struct CUmemPoolHandle_st {};
struct CUfunc_st {
  std::string schedule;
  unsigned shared_bytes = 48 << 10;
};
struct CUmod_st {
  std::string symbols;
  CUfunc_st function;
};

namespace mock {
namespace {

std::map<const char*, size_t> allocations;
int captures = 0;
CUstream_st default_stream;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUstream resolved(void* stream) {
  return stream != nullptr ? static_cast<CUstream>(stream) : &default_stream;
}

void finish(CUstream stream) {
  for (const auto& action : std::exchange(stream->pending, {})) action();
}

template <class Object>
CUresult make(Object** handle, Object value = {}) {
  *handle = new Object(std::move(value));
  ++state().live_objects;
  return CUDA_SUCCESS;
}

template <class Object>
CUresult destroy(Object* handle) {
  expect(state().context_depth > 0, "objects are destroyed in their context");
  delete handle;
  --state().live_objects;
  return CUDA_SUCCESS;
}

bool passes(const char* name) {
  ++state().counts[name];
  if (++state().calls != state().failing_call) return true;
  state().failed = name;
  return false;
}

CUresult load_ptx(CUmodule* module, const std::string& ptx) {
  const auto word_after = [&](const std::string& directive) {
    const size_t start = ptx.find(directive) + directive.size();
    return ptx.substr(start, ptx.find_first_of("(\n", start) - start);
  };
  if (ptx.find(".entry ") == std::string::npos) return CUDA_ERROR_INVALID_IMAGE;
  state().ptx_target = word_after(".target ");
  return make(module, {'\0' + word_after(".entry ") + '\0', {}});
}

std::function<void()> kernel_action(CUfunction function, unsigned blocks, bool is_cooperative,
                                    void** parameters) {
  expect(blocks > 0, "a launch has blocks");
  const auto* first = *static_cast<const char**>(parameters[1]);
  expect(is_allocated(*static_cast<void**>(parameters[0]), 1), "the status is on the device");
  const std::string what = is_cooperative
                               ? "cooperative " + function->schedule + ' ' + std::to_string(blocks)
                               : "kernel " + function->schedule;
  return [=] {
    expect(is_allocated(first, 1), "operands are on the device when their kernel runs");
    state().work.push_back(what);
    state().blocks.push_back(blocks);
    state().first_operands.push_back(first);
  };
}

CUresult launch(CUfunction function, unsigned blocks, bool is_cooperative, CUstream stream,
                void** parameters) {
  stream = resolved(stream);
  if (stream->is_capturing) {
    const CUgraphNode_st node{stream->captured.size(), function, is_cooperative};
    stream->latest = stream->nodes.emplace_back(std::make_shared<CUgraphNode_st>(node)).get();
  }
  enqueue(stream, kernel_action(function, blocks, is_cooperative, parameters));
  return CUDA_SUCCESS;
}

}  // namespace

State& state() {
  static State only;
  return only;
}

void expect(bool holds, const std::string& rule) {
  if (!holds) state().misuses.push_back(rule);
}

bool begin_call(const char* name) {
  expect(state().context_depth > 0, std::string(name) + " needs a context");
  return passes(name);
}

void wait_for_device() { expect(captures == 0, "nothing waits for the device during a capture"); }

bool is_allocated(const void* address, size_t bytes) {
  const auto* start = static_cast<const char*>(address);
  auto holder = allocations.upper_bound(start);
  if (holder == allocations.begin()) return false;
  --holder;
  return start + bytes <= holder->first + holder->second;
}

void enqueue(void* stream, std::function<void()> action) {
  CUstream queue = resolved(stream);
  (queue->is_capturing ? queue->captured : queue->pending).push_back(std::move(action));
}

}  // namespace mock

using namespace mock;

#define ANY_TIME \
  if (!passes(__func__)) return CUDA_ERROR_UNKNOWN
#define IN_CONTEXT \
  if (!begin_call(__func__)) return CUDA_ERROR_UNKNOWN

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
CUresult cuGetErrorName(CUresult, const char** name) {
  *name = "CUDA_ERROR_UNKNOWN";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char** meaning) {
  *meaning = "unknown error";
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned) {
  ANY_TIME;
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  ANY_TIME;
  *version = state().driver_version;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  ANY_TIME;
  *count = 1;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  ANY_TIME;
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  ANY_TIME;
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = state().architecture / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = state().architecture % 10; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = state().multiprocessors; break;
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH: *value = 1; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = 99 << 10; break;
    default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  ANY_TIME;
  *context = reinterpret_cast<CUcontext>(&state());
  ++state().live_objects;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  --state().live_objects;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext) {
  ++state().context_depth;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext*) {
  expect(--state().context_depth >= 0, "pops match pushes");
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  IN_CONTEXT;
  expect(bytes > 0 && (captures == 0 || capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED),
         "allocations are not empty, and spoil no capture");
  if (bytes > size_t{1} << 30) return CUDA_ERROR_OUT_OF_MEMORY;
  const char* memory = new char[bytes]();
  allocations[memory] = bytes;
  *address = std::bit_cast<CUdeviceptr>(memory);
  ++state().live_objects;
  return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
  expect(state().context_depth > 0 && allocations.erase(std::bit_cast<char*>(address)) == 1,
         "memory is freed once, in its context");
  delete[] std::bit_cast<char*>(address);
  --state().live_objects;
  return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  IN_CONTEXT;
  *address = new char[bytes];
  ++state().live_objects;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void* address) {
  delete[] static_cast<char*>(address);
  --state().live_objects;
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  IN_CONTEXT;
  expect(is_allocated(std::bit_cast<void*>(to), bytes) &&
             is_allocated(std::bit_cast<void*>(from), bytes),
         "copies stay within allocations");
  enqueue(stream,
          [=] { std::memcpy(std::bit_cast<void*>(to), std::bit_cast<void*>(from), bytes); });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  IN_CONTEXT;
  expect(is_allocated(std::bit_cast<void*>(to), bytes), "uploads stay within an allocation");
  state().uploaded_bytes += bytes;
  enqueue(stream, [=] { std::memcpy(std::bit_cast<void*>(to), from, bytes); });
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  IN_CONTEXT;
  expect(is_allocated(std::bit_cast<void*>(from), bytes), "downloads stay within an allocation");
  enqueue(stream, [=] { std::memcpy(to, std::bit_cast<void*>(from), bytes); });
  return CUDA_SUCCESS;
}

// The names of a cubin's symbols come before its table of sections.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  IN_CONTEXT;
  const auto* elf = static_cast<const char*>(image);
  if (std::memcmp(elf, "\177ELF", 4) != 0) return load_ptx(module, elf);
  uint64_t sections = 0;
  std::memcpy(&sections, elf + 0x28, sizeof sections);
  return make(module, {std::string(elf, sections), {}});
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  IN_CONTEXT;
  const std::string symbol = name;
  if (module->symbols.find('\0' + symbol + '\0') == std::string::npos) return CUDA_ERROR_NOT_FOUND;
  module->function.schedule = symbol.substr(0, symbol.rfind('_'));
  *function = &module->function;
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  IN_CONTEXT;
  if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > 99 << 10)
    return CUDA_ERROR_INVALID_VALUE;
  function->shared_bytes = value;
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction, int, size_t) {
  IN_CONTEXT;
  *blocks = state().blocks_a_multiprocessor;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned, unsigned, unsigned threads,
                        unsigned, unsigned, unsigned shared, CUstream stream, void** parameters,
                        void**) {
  IN_CONTEXT;
  expect(blocks > 0 && threads <= 1024 && shared <= function->shared_bytes,
         "launches keep to the limits");
  return launch(function, blocks, false, stream, parameters);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned blocks, unsigned, unsigned,
                                   unsigned, unsigned, unsigned, unsigned, CUstream stream,
                                   void** parameters) {
  IN_CONTEXT;
  if (static_cast<int>(blocks) > state().blocks_a_multiprocessor * state().multiprocessors) {
    return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  }
  return launch(function, blocks, true, stream, parameters);
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  IN_CONTEXT;
  return make(stream);
}

CUresult cuStreamSynchronize(CUstream stream) {
  IN_CONTEXT;
  expect(!resolved(stream)->is_capturing, "nothing waits for a stream that is being captured");
  finish(resolved(stream));
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  IN_CONTEXT;
  stream->is_capturing = true;
  ++captures;
  if (state().in_capture) state().in_capture();
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  stream->is_capturing = false;
  --captures;
  IN_CONTEXT;
  return make(graph, {std::exchange(stream->nodes, {}), std::exchange(stream->captured, {})});
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* replay, CUgraph graph, unsigned long long) {
  IN_CONTEXT;
  return make(replay, {graph->actions, {graph->nodes.begin(), graph->nodes.end()}});
}

extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status,
                                              cuuint64_t*, CUgraph*, const CUgraphNode** nodes,
                                              size_t* count) {
  IN_CONTEXT;
  *status = stream->is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  if (nodes != nullptr) *nodes = &stream->latest;
  if (count != nullptr) *count = stream->nodes.empty() ? 0 : 1;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec replay, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS* launch) {
  IN_CONTEXT;
  const auto is_it = [&](const auto& known) { return known.lock().get() == node; };
  if (std::ranges::none_of(replay->nodes, is_it)) return CUDA_ERROR_INVALID_VALUE;
  expect(launch->func == node->function, "a node keeps its function");
  replay->actions[node->position] =
      kernel_action(launch->func, launch->gridDimX, node->is_cooperative, launch->kernelParams);
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec replay, CUstream stream) {
  IN_CONTEXT;
  for (const auto& action : replay->actions) enqueue(stream, action);
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  IN_CONTEXT;
  return make(event);
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  IN_CONTEXT;
  event->stream = resolved(stream);
  enqueue(stream, [event] { *event = {state().work.size()}; });
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  if (event->stream != nullptr) finish(event->stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream, CUevent event, unsigned) {
  IN_CONTEXT;
  return cuEventSynchronize(event);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = resolved(stream)->is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                           : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps*) {
  IN_CONTEXT;
  return make(pool);
}

CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void*) {
  IN_CONTEXT;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) { return destroy(pool); }

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool,
                                 CUstream stream) {
  expect(!resolved(stream)->is_capturing, "no allocation becomes part of a graph");
  return cuMemAlloc(address, bytes);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  expect(!resolved(stream)->is_capturing, "no freeing becomes part of a graph");
  finish(resolved(stream));
  return cuMemFree(address);
}

// Each piece of work takes a millisecond.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  IN_CONTEXT;
  *milliseconds = static_cast<float>(end->work_before - start->work_before);
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  expect(!stream->is_capturing, "every capture ends");
  return destroy(stream);
}
CUresult cuModuleUnload(CUmodule module) { return destroy(module); }
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec replay) { return destroy(replay); }
CUresult cuEventDestroy(CUevent event) {
  cuEventSynchronize(event);
  return destroy(event);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
