// The driver API, opened at run time. A call through it is checked.
#pragma once

#include <cuda.h>

#include <memory>
#include <shared_mutex>

#include "runtime/system.hpp"

namespace fusewright::cuda {

struct Driver {
  Library library{"the NVIDIA driver", {"libcuda.so.1"}};
  FW_IMPORT(cuInit);
  FW_IMPORT(cuDriverGetVersion);
  FW_IMPORT(cuGetErrorName);
  FW_IMPORT(cuGetErrorString);
  FW_IMPORT(cuDeviceGetCount);
  FW_IMPORT(cuDeviceGet);
  FW_IMPORT(cuDeviceGetAttribute);
  FW_IMPORT(cuDevicePrimaryCtxRetain);
  FW_IMPORT(cuDevicePrimaryCtxRelease);
  FW_IMPORT(cuCtxPushCurrent);
  FW_IMPORT(cuCtxPopCurrent);
  FW_IMPORT(cuMemAlloc);
  FW_IMPORT(cuMemFree);
  FW_IMPORT(cuMemPoolCreate);
  FW_IMPORT(cuMemPoolDestroy);
  FW_IMPORT(cuMemPoolSetAttribute);
  FW_IMPORT(cuMemAllocFromPoolAsync);
  FW_IMPORT(cuMemFreeAsync);
  FW_IMPORT(cuMemHostAlloc);
  FW_IMPORT(cuMemFreeHost);
  FW_IMPORT(cuMemcpyDtoDAsync);
  FW_IMPORT(cuMemcpyHtoDAsync);
  FW_IMPORT(cuMemcpyDtoHAsync);
  FW_IMPORT(cuModuleLoadData);
  FW_IMPORT(cuModuleUnload);
  FW_IMPORT(cuModuleGetFunction);
  FW_IMPORT(cuFuncSetAttribute);
  FW_IMPORT(cuOccupancyMaxActiveBlocksPerMultiprocessor);
  FW_IMPORT(cuLaunchKernel);
  FW_IMPORT(cuLaunchCooperativeKernel);
  FW_IMPORT(cuStreamCreate);
  FW_IMPORT(cuStreamDestroy);
  FW_IMPORT(cuStreamSynchronize);
  FW_IMPORT(cuStreamWaitEvent);
  FW_IMPORT(cuStreamIsCapturing);
  FW_IMPORT(cuThreadExchangeStreamCaptureMode);
  FW_IMPORT(cuStreamBeginCapture);
  FW_IMPORT(cuStreamEndCapture);
  FW_IMPORT(cuGraphDestroy);
  FW_IMPORT(cuGraphInstantiateWithFlags);
  FW_IMPORT(cuGraphExecDestroy);
  FW_IMPORT(cuGraphExecKernelNodeSetParams);
  FW_IMPORT(cuGraphLaunch);
  FW_IMPORT(cuEventCreate);
  FW_IMPORT(cuEventDestroy);
  FW_IMPORT(cuEventRecord);
  FW_IMPORT(cuEventSynchronize);
  // Earlier versions, since drivers for CUDA 12 lack those that the header now names.
  using ElapsedTime = CUresult (*)(float*, CUevent, CUevent);
  Import<ElapsedTime> elapsed_time = library.function<ElapsedTime>("cuEventElapsedTime");
  using CaptureInfo = CUresult (*)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                                   const CUgraphNode**, size_t*);
  Import<CaptureInfo> capture_info = library.function<CaptureInfo>("cuStreamGetCaptureInfo_v2");

  template <class Pointer, class... Arguments>
  void operator()(const Import<Pointer>& function, Arguments... arguments) const {
    check(function.name, function.call(arguments...));
  }

  void check(const char* call, CUresult result) const {
    if (result == CUDA_SUCCESS) return;
    const char* name = nullptr;
    const char* meaning = nullptr;
    if (cuGetErrorName.call(result, &name) != CUDA_SUCCESS ||
        cuGetErrorString.call(result, &meaning) != CUDA_SUCCESS) {
      fail(call, " failed with the unknown status ", static_cast<int>(result));
    }
    fail(call, " failed: ", meaning, " (", name, ')');
  }
};

// A device's primary context, which other libraries in the process share.
class Connection {
public:
  explicit Connection(int ordinal) {
    driver(driver.cuInit, 0U);
    driver(driver.cuDriverGetVersion, &version);
    int count = 0;
    driver(driver.cuDeviceGetCount, &count);
    if (ordinal >= count) fail("there is no device ", ordinal, ": the driver counts ", count);
    driver(driver.cuDeviceGet, &device, ordinal);
    driver(driver.cuDevicePrimaryCtxRetain, &context, device);
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { driver.cuDevicePrimaryCtxRelease.call(device); }

  const Driver driver;
  int version = 0;
  CUdevice device = 0;
  CUcontext context = nullptr;
};

using SharedConnection = std::shared_ptr<const Connection>;

// To wait for a whole device is illegal while any thread captures a graph on it, and spoils that
// capture. Captures share this lock, and a call that waits for the device holds it alone.
inline std::shared_mutex capture_mutex;

// Makes the context current while it lives, and leaves the caller's own as it was. Meanwhile this
// thread may allocate and load even if some graph is being captured.
class Current {
public:
  explicit Current(const Connection& connection) : Current(connection, std::nothrow) {
    driver_.check(driver_.cuCtxPushCurrent.name, pushed_);
  }
  // For a destructor, where no one is left to hear of a failure. A broken context fails the next
  // call that is checked.
  Current(const Connection& connection, std::nothrow_t)
      : driver_(connection.driver), pushed_(driver_.cuCtxPushCurrent.call(connection.context)) {
    if (*this) driver_.cuThreadExchangeStreamCaptureMode.call(&mode_);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    if (!*this) return;
    driver_.cuThreadExchangeStreamCaptureMode.call(&mode_);
    CUcontext popped = nullptr;
    driver_.cuCtxPopCurrent.call(&popped);
  }

  explicit operator bool() const { return pushed_ == CUDA_SUCCESS; }

private:
  const Driver& driver_;
  CUresult pushed_;
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

// Calls release(handle) in the context when the last owner goes.
template <class Object, class Release>
std::shared_ptr<Object> own(const SharedConnection& connection, Object* handle, Release release) {
  return {handle, [connection, release](Object* done) {
            if (const Current current{*connection, std::nothrow}) release(done);
          }};
}

// These two need the context to be current.
inline std::shared_ptr<CUstream_st> make_stream(const SharedConnection& connection) {
  const Driver& driver = connection->driver;
  CUstream stream = nullptr;
  driver(driver.cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return own(connection, stream, driver.cuStreamDestroy.call);
}

inline std::shared_ptr<CUevent_st> make_event(const SharedConnection& connection, unsigned flags) {
  const Driver& driver = connection->driver;
  CUevent event = nullptr;
  driver(driver.cuEventCreate, &event, flags);
  return own(connection, event, driver.cuEventDestroy.call);
}

}  // namespace fusewright::cuda
