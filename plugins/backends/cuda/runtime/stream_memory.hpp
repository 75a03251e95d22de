// The memory that runs on one stream share, whichever programs they are of.
#pragma once

#include <mutex>

#include "runtime/device.hpp"

namespace fusewright::cuda {

class StreamMemory {
public:
  explicit StreamMemory(std::shared_ptr<Device> device);

  Stream stream() const { return stream_; }
  Region status() const { return {status_.get(), sizeof(Status)}; }
  // What it held before is lost.
  char* arena_of(int64_t bytes);

  // The host's memory may change as soon as this returns.
  void upload(char* to, const void* from, int64_t bytes);
  // The bytes are there after `finish`.
  void download(void* to, const char* from, int64_t bytes);
  // Waits for the stream. Fails if a kernel has met an index that is out of range.
  void finish();
  // After a failure: no download may reach the host's memory later.
  void forget_downloads() { downloads_.clear(); }

  // Held for the length of a run.
  std::mutex in_use;

private:
  struct Download {
    void* to;
    const char* from;
    int64_t bytes;
  };

  // Null if so many bytes never fit.
  char* take_pinned(int64_t bytes);
  void wait();

  std::shared_ptr<Device> device_;
  std::shared_ptr<void> own_stream_;
  Stream stream_;
  Memory status_;
  Memory arena_;
  int64_t arena_bytes_ = 0;
  Memory pinned_;
  int64_t pinned_used_ = 0;
  std::vector<Download> downloads_;
};

// One for each concurrent caller. Each lives as long as some context has used it last.
class StreamMemories {
public:
  explicit StreamMemories(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  // Makes `last` one that no one else is using, which it is already if possible.
  std::unique_lock<std::mutex> take(std::shared_ptr<StreamMemory>& last);

private:
  std::shared_ptr<Device> device_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<StreamMemory>> all_;
};

}  // namespace fusewright::cuda
