// The memory that runs on one stream share, whichever programs they are of.
#pragma once

#include <atomic>
#include <mutex>

#include "runtime/device.hpp"

namespace fusewright::cuda {

// Of tensors, in bytes.
struct Traffic {
  std::atomic<uint64_t> to_device = 0;
  std::atomic<uint64_t> to_host = 0;
};

class StreamMemory {
public:
  // Without the caller's stream, it makes one.
  StreamMemory(std::shared_ptr<Device> device, std::optional<Stream> callers, Traffic& traffic);
  StreamMemory(const StreamMemory&) = delete;
  StreamMemory& operator=(const StreamMemory&) = delete;
  ~StreamMemory() { drain(); }

  Stream stream() const { return stream_; }
  Region status() const { return {status_.get(), sizeof(Status)}; }
  // What it held before is lost.
  char* arena_of(int64_t bytes);

  // Memory of the host may change as soon as this returns, and has its bytes after `finish`.
  void copy(fw_place to, fw_place from, int64_t bytes);
  // Waits for the stream. Fails if a kernel has met an index that is out of range.
  void finish();
  // In place of `finish`. `may_fault` if the work that was enqueued checks indices.
  void leave_running(bool may_fault);
  // Fails, after waiting, if work that was left running is already known to have met a bad index.
  void check_earlier_work();
  // Waits for the work that was left running, even if its stream is gone.
  void drain() noexcept;
  // After a failure: no download may reach the host's memory later.
  void forget_downloads() { downloads_.clear(); }

  const std::optional<Stream> callers_stream;
  // Held for the length of a run.
  std::mutex in_use;
  bool is_captured = false;

private:
  struct Download {
    void* to;
    const char* from;
    int64_t bytes;
  };

  // Null if so many bytes never fit.
  char* take_pinned(int64_t bytes);
  void fetch_fault();
  void wait();

  std::shared_ptr<Device> device_;
  Traffic& traffic_;
  std::shared_ptr<void> own_stream_;
  Stream stream_;
  Memory status_;
  Memory fault_;  // A pinned copy of the start of the status.
  Memory arena_;
  int64_t arena_bytes_ = 0;
  Memory pinned_;
  int64_t pinned_used_ = 0;
  std::vector<Download> downloads_;
  std::shared_ptr<void> left_running_;  // A marker.
};

// One for each concurrent caller on each stream. Each lives as long as a context that has used it.
class StreamMemories {
public:
  using List = std::vector<std::shared_ptr<StreamMemory>>;
  struct Lease {
    std::shared_ptr<StreamMemory> memory;
    std::unique_lock<std::mutex> use;
  };

  explicit StreamMemories(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  // One that no one else is using. It is one of `known` if possible, and else is added to them.
  Lease take(std::optional<Stream> stream, List& known);
  // One for the caller's graph alone. It lives, and so does `needed`, as long as the backend.
  Lease take_for_capture(Stream stream, std::vector<std::shared_ptr<const void>> needed);
  // Keeps it until its stream is next synchronised, since it may have a fault to report.
  void watch(const std::shared_ptr<StreamMemory>& memory);
  void synchronise(Stream stream);
  // A copy outside any run.
  void copy(fw_place to, fw_place from, int64_t bytes, Stream stream);

  Traffic traffic;

private:
  std::shared_ptr<Device> device_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<StreamMemory>> all_;
  List watched_;
  List captured_;
  std::vector<std::shared_ptr<const void>> needed_by_graphs_;
  std::shared_ptr<StreamMemory> latest_copier_;  // So that copies need no new pinned memory each.
};

}  // namespace fusewright::cuda
