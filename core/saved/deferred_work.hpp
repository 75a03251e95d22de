// Work that no request should wait for. It runs in order, on another thread, half a minute later or
// when its owner goes.
#pragma once

#include <unistd.h>

#include <functional>
#include <future>
#include <thread>
#include <utility>

namespace fusewright::core {

class DeferredWork {
public:
  DeferredWork() = default;
  DeferredWork(const DeferredWork&) = delete;
  DeferredWork& operator=(const DeferredWork&) = delete;
  ~DeferredWork() {
    forget_parents_thread();
    ending_.set_value();
    if (latest_) latest_->join();
  }

  // `work` must not throw, nor refer to its owner.
  void add(std::function<void()> work) {
    forget_parents_thread();
    latest_ =
        std::make_shared<std::thread>([earlier = latest_, ended = ended_, work = std::move(work)] {
          ended.wait_for(std::chrono::seconds(30));
          if (earlier) earlier->join();
          work();
        });
  }

private:
  // A child of fork has no such thread, so it can neither join it nor destroy it.
  void forget_parents_thread() {
    if (std::exchange(process_, getpid()) != getpid() && latest_)
      new std::shared_ptr<std::thread>(std::move(latest_));
  }

  std::promise<void> ending_;
  std::shared_future<void> ended_ = ending_.get_future();
  std::shared_ptr<std::thread> latest_;
  pid_t process_ = getpid();
};

}  // namespace fusewright::core
