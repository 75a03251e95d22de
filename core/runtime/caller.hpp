// What one concurrent caller needs, whichever of its programs it runs.
#pragma once

#include <fusewright/types.hpp>
#include <memory>
#include <mutex>

namespace fusewright::core {

class DeviceRun;

struct Caller {
  DeviceRun* device_run = nullptr;  // Null unless the present run is on a stream.
  Ints symbols;                     // Their values in the present run.
  std::vector<fw_tensor*> arguments;
  Tensor run_counter;
  Tensor arena;

  // What it held before is lost.
  void* arena_of(size_t bytes) {
    if (!arena || std::cmp_less(arena.bytes(), bytes)) {
      // With room to spare once it has had to grow, since a cache of keys grows with each token.
      const size_t spare = arena ? bytes / 8 : 0;
      arena = {};
      arena = Tensor(Type{DType::UInt8, {static_cast<int64_t>(bytes + spare)}});
    }
    return arena.data();
  }
};

// Objects that serve one thread at a time, and wait here in between.
template <class Item>
class IdlePool {
public:
  // Null if none is idle.
  std::unique_ptr<Item> take() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return nullptr;
    std::unique_ptr<Item> item = std::move(idle_.back());
    idle_.pop_back();
    return item;
  }
  void put(std::unique_ptr<Item> item) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(item));
  }
  void clear() {
    const std::lock_guard lock(mutex_);
    idle_.clear();
  }

private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Item>> idle_;
};

// A caller from the pool, for as long as this exists.
class LentCaller {
public:
  explicit LentCaller(IdlePool<Caller>& pool, DeviceRun* device_run = nullptr)
      : pool_(pool), caller_(pool.take()) {
    if (!caller_) caller_ = std::make_unique<Caller>();
    caller_->device_run = device_run;
  }
  LentCaller(const LentCaller&) = delete;
  LentCaller& operator=(const LentCaller&) = delete;
  ~LentCaller() { pool_.put(std::move(caller_)); }

  Caller& operator*() const { return *caller_; }
  Caller* operator->() const { return caller_.get(); }

private:
  IdlePool<Caller>& pool_;
  std::unique_ptr<Caller> caller_;
};

}  // namespace fusewright::core
