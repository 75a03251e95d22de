// One block's copies by cp.async. A copy lands only when its thread waits for it, and other threads
// may touch it only after the next barrier.
#pragma once

#include <cstdint>
#include <cstring>
#include <deque>
#include <vector>

namespace fusewright::cuda {

class AsyncCopies {
public:
  void reset(char* shared, int64_t bytes, int threads) {
    shared_ = shared;
    word_count_ = (bytes + 3) / 4;
    thread_count_ = threads;
    owners_.clear();
    threads_.clear();
    landed_.clear();
  }

  // A null source gives zeros.
  void start(int thread, char* to, const void* from, int bytes) {
    owners_.resize(word_count_, no_one);
    threads_.resize(thread_count_);
    threads_[thread].copies.push_back({to, from, bytes, threads_[thread].groups});
    mark(threads_[thread].copies.back(), in_flight);
  }

  void commit(int thread) {
    threads_.resize(thread_count_);
    ++threads_[thread].groups;
  }

  // Lands all but the newest groups.
  void wait(int thread, int newest) {
    if (threads_.empty()) return;
    Thread& own = threads_[thread];
    for (; !own.copies.empty() && own.copies[0].group < own.groups - newest;
         own.copies.pop_front()) {
      const Copy& copy = landed_.emplace_back(own.copies[0]);
      if (copy.from != nullptr) std::memcpy(copy.to, copy.from, copy.bytes);
      if (copy.from == nullptr) std::memset(copy.to, 0, copy.bytes);
      mark(copy, thread);
    }
  }

  void pass_barrier() {
    for (const Copy& copy : landed_) {
      if (owners_[(copy.to - shared_) / 4] != in_flight) mark(copy, no_one);
    }
    landed_.clear();
  }

  // Why the thread may not touch these bytes now, or null if it may.
  const char* hazard(int thread, const char* address, int bytes) const {
    if (owners_.empty()) return nullptr;
    for (int64_t word = (address - shared_) / 4; word * 4 < address - shared_ + bytes; ++word) {
      if (owners_[word] == in_flight) return "it touches a copy that has not been waited for";
      if (owners_[word] != no_one && owners_[word] != thread)
        return "it touches another thread's copy, with no barrier after the wait";
    }
    return nullptr;
  }

private:
  static constexpr int no_one = -1;
  static constexpr int in_flight = -2;

  struct Copy {
    char* to;
    const void* from;
    int bytes;
    int group;
  };
  struct Thread {
    std::deque<Copy> copies;
    int groups = 0;
  };

  void mark(const Copy& copy, int owner) {
    std::fill_n(owners_.begin() + (copy.to - shared_) / 4, copy.bytes / 4, owner);
  }

  char* shared_ = nullptr;
  int64_t word_count_ = 0;
  int thread_count_ = 0;
  std::vector<int> owners_;  // By word of four bytes.
  std::vector<Thread> threads_;
  std::vector<Copy> landed_;  // Since the last barrier.
};

}  // namespace fusewright::cuda
