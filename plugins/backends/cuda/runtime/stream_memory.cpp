#include "runtime/stream_memory.hpp"

#include <cstring>

namespace fusewright::cuda {
namespace {

// The driver moves a larger tensor through pinned memory of its own, in overlapping pieces.
constexpr int64_t pinned_bytes = 8 << 20;

}  // namespace

StreamMemory::StreamMemory(std::shared_ptr<Device> device)
    : device_(std::move(device)), own_stream_(device_->new_stream()), stream_(own_stream_.get()) {
  const Status clear;
  status_ = device_->allocate(sizeof clear, &clear);
}

char* StreamMemory::arena_of(int64_t bytes) {
  if (arena_ != nullptr && bytes <= arena_bytes_) return arena_.get();
  // With room to spare once it has had to grow, since a cache of keys grows with each token.
  const int64_t spare = arena_ != nullptr ? bytes / 8 : 0;
  if (arena_ != nullptr) wait();
  arena_.reset();
  arena_ = device_->allocate(bytes + spare, nullptr);
  arena_bytes_ = bytes + spare;
  return arena_.get();
}

char* StreamMemory::take_pinned(int64_t bytes) {
  if (bytes > pinned_bytes) return nullptr;
  if (pinned_ == nullptr) pinned_ = device_->allocate_pinned(pinned_bytes);
  if (pinned_used_ + bytes > pinned_bytes) wait();
  return pinned_.get() + std::exchange(pinned_used_, pinned_used_ + lowering::round_up(bytes, 64));
}

void StreamMemory::upload(char* to, const void* from, int64_t bytes) {
  if (bytes == 0) return;
  char* pinned = take_pinned(bytes);
  if (pinned != nullptr) std::memcpy(pinned, from, bytes);
  device_->copy(to, pinned != nullptr ? pinned : from, bytes, Direction::ToDevice, stream_);
  if (pinned == nullptr) wait();
}

void StreamMemory::download(void* to, const char* from, int64_t bytes) {
  if (bytes == 0) return;
  char* pinned = take_pinned(bytes);
  device_->copy(pinned != nullptr ? pinned : to, from, bytes, Direction::ToHost, stream_);
  if (pinned == nullptr) return wait();
  downloads_.push_back({to, pinned, bytes});
}

void StreamMemory::wait() {
  device_->wait(stream_);
  for (const Download& done : downloads_) std::memcpy(done.to, done.from, done.bytes);
  downloads_.clear();
  pinned_used_ = 0;
}

void StreamMemory::finish() {
  Status::Fault fault;
  download(&fault, status_.get(), sizeof fault);
  wait();
  if (fault.bad_extent == 0) return;
  const Status::Fault clear;
  upload(status_.get(), &clear, sizeof clear);
  wait();
  fail("index ", fault.bad_index, " is out of range for an axis of ", fault.bad_extent - 1,
       " elements");
}

std::unique_lock<std::mutex> StreamMemories::take(std::shared_ptr<StreamMemory>& last) {
  if (last != nullptr) {
    std::unique_lock use(last->in_use, std::try_to_lock);
    if (use) return use;
  }
  const std::lock_guard lock(mutex_);
  std::erase_if(all_, [](const auto& entry) { return entry.expired(); });
  for (const std::weak_ptr<StreamMemory>& entry : all_) {
    const std::shared_ptr<StreamMemory> memory = entry.lock();
    if (memory == nullptr) continue;
    std::unique_lock use(memory->in_use, std::try_to_lock);
    if (!use) continue;
    last = memory;
    return use;
  }
  last = std::make_shared<StreamMemory>(device_);
  all_.push_back(last);
  return std::unique_lock(last->in_use);
}

}  // namespace fusewright::cuda
