// A stand-in for the driver and for cuBLAS. It checks how they are called, and its memory is the
// host's. It cannot run a kernel; it does compute the products that cuBLAS is asked for.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace mock {

struct State {
  int architecture = 90;
  int driver_version = 13000;
  int multiprocessors = 8;
  int blocks_a_multiprocessor = 3;
  // The call of this number fails, unless it only gives something back. Calls count from 1.
  int failing_call = 0;

  int calls = 0;
  std::string failed;
  std::vector<std::string> misuses;
  // What the device has done, such as "kernel clean", "cooperative atomic_sums 6" or "gemm".
  std::vector<std::string> work;
  // Of each kernel that has run.
  std::vector<unsigned> blocks;
  std::vector<const void*> first_operands;
  std::map<std::string, int> counts;  // By function.
  int live_objects = 0;
  int context_depth = 0;
  size_t uploaded_bytes = 0;
  // The target of the last module that was loaded as PTX.
  std::string ptx_target;
  // Called when a capture has begun.
  std::function<void()> in_capture;
};

State& state();

// For the stand-in of cuBLAS.
bool begin_call(const char* name);
void expect(bool holds, const std::string& rule);
void wait_for_device();
bool is_allocated(const void* address, size_t bytes);
void enqueue(void* stream, std::function<void()> action);

}  // namespace mock
#pragma GCC visibility pop
