// Lets the cache learn what happens on its thread while a model is opened or compiled.
#pragma once

#include <fusewright/types.hpp>

namespace fusewright::core {

// Collects the items that its thread notes while it exists.
template <class Item>
class ThreadLog {
public:
  ThreadLog() : outer_(std::exchange(innermost_, this)) {}
  ThreadLog(const ThreadLog&) = delete;
  ThreadLog& operator=(const ThreadLog&) = delete;
  ~ThreadLog() { innermost_ = outer_; }

  static void note(const Item& item) {
    for (ThreadLog* log = innermost_; log != nullptr; log = log->outer_)
      log->items_.push_back(item);
  }
  const std::vector<Item>& items() const { return items_; }

private:
  static inline thread_local ThreadLog* innermost_ = nullptr;
  ThreadLog* outer_;
  mutable std::vector<Item> items_;
};

struct MappedTensor {
  std::string path;
  Tensor tensor;
};

struct GivenWarning {
  std::string message;
};

}  // namespace fusewright::core
