#include "runtime/stream_memory.hpp"

#include <algorithm>
#include <cstring>

namespace fusewright::cuda {
namespace {

// The driver moves a larger tensor through pinned memory of its own, in overlapping pieces.
constexpr int64_t pinned_bytes = 8 << 20;

}  // namespace

StreamMemory::StreamMemory(std::shared_ptr<Device> device, std::optional<Stream> callers,
                           Traffic& traffic)
    : callers_stream(callers),
      device_(std::move(device)),
      traffic_(traffic),
      own_stream_(callers ? nullptr : device_->new_stream()),
      stream_(callers.value_or(own_stream_.get())),
      fault_(device_->allocate_pinned(sizeof(Status::Fault))) {
  const Status clear;
  status_ = device_->allocate(sizeof clear, &clear);
  std::memcpy(fault_.get(), &clear.fault, sizeof clear.fault);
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

void StreamMemory::copy(fw_place to, fw_place from, int64_t bytes) {
  if (bytes == 0) return;
  if (to.is_on_device && from.is_on_device)
    return device_->copy(to.address, from.address, bytes, Direction::OnDevice, stream_);
  char* pinned = take_pinned(bytes);
  if (to.is_on_device) {
    traffic_.to_device += bytes;
    if (pinned != nullptr) from.address = std::memcpy(pinned, from.address, bytes);
    device_->copy(to.address, from.address, bytes, Direction::ToDevice, stream_);
  } else {
    traffic_.to_host += bytes;
    device_->copy(pinned != nullptr ? pinned : to.address, from.address, bytes, Direction::ToHost,
                  stream_);
    if (pinned != nullptr) downloads_.push_back({to.address, pinned, bytes});
  }
  if (pinned == nullptr) wait();
}

void StreamMemory::wait() {
  device_->wait(stream_);
  for (const Download& done : downloads_) std::memcpy(done.to, done.from, done.bytes);
  downloads_.clear();
  pinned_used_ = 0;
}

void StreamMemory::fetch_fault() {
  device_->copy(fault_.get(), status_.get(), sizeof(Status::Fault), Direction::ToHost, stream_);
}

void StreamMemory::finish() {
  fetch_fault();
  wait();
  check_earlier_work();
}

void StreamMemory::leave_running(bool may_fault) {
  if (may_fault) fetch_fault();
  if (!is_captured) device_->mark(left_running_, stream_);
}

void StreamMemory::check_earlier_work() {
  // The device may be writing it.
  if (*reinterpret_cast<const volatile uint64_t*>(fault_.get()) == 0) return;
  if (!is_captured) wait();
  Status::Fault fault;
  std::memcpy(&fault, fault_.get(), sizeof fault);
  std::memset(fault_.get(), 0, sizeof fault);
  const std::shared_ptr<void> clearing = device_->new_stream();
  device_->copy(status_.get(), fault_.get(), sizeof fault, Direction::ToDevice, clearing.get());
  device_->wait(clearing.get());
  fail("index ", fault.bad_index, " is out of range for an axis of ", fault.bad_extent - 1,
       " elements");
}

void StreamMemory::drain() noexcept {
  if (left_running_ != nullptr) device_->wait_for_marker(left_running_.get());
}

StreamMemories::Lease StreamMemories::take(std::optional<Stream> stream, List& known) {
  const auto try_to_take = [&](const std::shared_ptr<StreamMemory>& memory) {
    if (memory == nullptr || memory->callers_stream != stream) return Lease();
    return Lease{memory, std::unique_lock(memory->in_use, std::try_to_lock)};
  };
  for (const std::shared_ptr<StreamMemory>& memory : known) {
    if (Lease lease = try_to_take(memory); lease.use) return lease;
  }
  const std::lock_guard lock(mutex_);
  std::erase_if(all_, [](const auto& entry) { return entry.expired(); });
  for (const std::weak_ptr<StreamMemory>& entry : all_) {
    Lease lease = try_to_take(entry.lock());
    if (!lease.use) continue;
    if (std::ranges::count(known, lease.memory) == 0) known.push_back(lease.memory);
    return lease;
  }
  const auto memory = std::make_shared<StreamMemory>(device_, stream, traffic);
  all_.push_back(known.emplace_back(memory));
  return {memory, std::unique_lock(memory->in_use)};
}

StreamMemories::Lease StreamMemories::take_for_capture(
    Stream stream, std::vector<std::shared_ptr<const void>> needed) {
  const auto memory = std::make_shared<StreamMemory>(device_, stream, traffic);
  memory->is_captured = true;
  const std::lock_guard lock(mutex_);
  captured_.push_back(memory);
  std::ranges::move(needed, std::back_inserter(needed_by_graphs_));
  return {memory, std::unique_lock(memory->in_use)};
}

void StreamMemories::watch(const std::shared_ptr<StreamMemory>& memory) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(watched_, memory) == 0) watched_.push_back(memory);
}

void StreamMemories::synchronise(Stream stream) {
  List suspects;
  {
    const std::lock_guard lock(mutex_);
    const auto is_on_it = [&](const auto& memory) { return memory->callers_stream == stream; };
    std::ranges::copy_if(watched_, std::back_inserter(suspects), is_on_it);
    std::erase_if(watched_, is_on_it);
    // A graph may be replayed on any stream.
    suspects.insert(suspects.end(), captured_.begin(), captured_.end());
  }
  device_->wait(stream);
  for (const std::shared_ptr<StreamMemory>& memory : suspects) {
    const std::lock_guard use(memory->in_use);
    memory->check_earlier_work();
  }
}

void StreamMemories::copy(fw_place to, fw_place from, int64_t bytes, Stream stream) {
  if (to.is_on_device && from.is_on_device)
    return device_->copy(to.address, from.address, bytes, Direction::OnDevice, stream);
  List known;
  {
    const Lease lease = take(stream, known);
    lease.memory->forget_downloads();
    lease.memory->copy(to, from, bytes);
    to.is_on_device ? lease.memory->leave_running(false) : lease.memory->finish();
  }
  {
    const std::lock_guard lock(mutex_);
    std::swap(latest_copier_, known[0]);
  }
  if (!to.is_on_device) synchronise(stream);
}

}  // namespace fusewright::cuda
