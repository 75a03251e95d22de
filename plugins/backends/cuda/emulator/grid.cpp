// A warp runs as far ahead of the others as barriers let it, and a block as far ahead of the other
// blocks, so code that lacks a barrier reads poison rather than being lucky.
#include "emulator/grid.hpp"

#include <algorithm>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstring>
#include <deque>
#include <numeric>

#include "emulator/access_log.hpp"
#include "emulator/async_copies.hpp"
#include "emulator/warp_instructions.hpp"

namespace fusewright::cuda {
namespace {

namespace context = boost::context;

constexpr size_t stack_bytes = 512 << 10;
// Of a cooperative launch. So few that each block takes several tasks, as on a device.
constexpr int64_t resident_blocks = 3;
// Rounds in which every block only polls, before the wait counts as endless.
constexpr int max_idle_rounds = 1000;

}  // namespace

class Grid::Machine : Hooks {
  // Runs one thread after another, from start to end.
  struct Fiber {
    context::fiber own;
    context::fiber scheduler;
  };

  struct Thread {
    Fiber* fiber = nullptr;
    // Shuffles alternate between two slots, so that one rendezvous is enough for each.
    std::array<unsigned long long, 2> offers{};
    unsigned shuffles = 0;
  };

  struct alignas(16) Chunk {
    std::array<char, 16> bytes;
  };

  struct Block {
    unsigned number = 0;
    std::vector<Thread> threads;
    std::vector<Chunk> shared;
    std::vector<int> ready;  // The last runs next.
    std::vector<int> polling;
    std::vector<int> at_shuffle;   // A count for each warp.
    std::vector<WarpCall*> calls;  // By thread, while it waits for its warp.
    AsyncCopies copies;
    AccessLog accesses;
    bool has_vote = false;
    bool last_vote = false;
    int at_barrier = 0;
    int unfinished = 0;
  };

public:
  Machine() {
    check_access = [](Hooks* self, const void* address, int bytes, int alignment) {
      static_cast<Machine*>(self)->check(static_cast<const char*>(address), bytes, alignment,
                                         __builtin_return_address(0));
    };
    block_barrier = [](Hooks* self, bool vote) {
      return static_cast<Machine*>(self)->meet_block(vote);
    };
    wait_for_blocks = [](Hooks* self) { static_cast<Machine*>(self)->poll(); };
    shuffle = [](Hooks* self, unsigned long long bits, int lane) {
      return static_cast<Machine*>(self)->exchange(bits, lane);
    };
    warp_call = [](Hooks* self, WarpCall* call) {
      static_cast<Machine*>(self)->call_together(call);
    };
    copy_async = [](Hooks* self, void* to, const void* from, int bytes) {
      copies_of(self).start(self->thread.x, static_cast<char*>(to), from, bytes);
    };
    commit_copies = [](Hooks* self) { copies_of(self).commit(self->thread.x); };
    wait_for_copies = [](Hooks* self, int newest) { copies_of(self).wait(self->thread.x, newest); };
  }

  void launch(Entry entry, const Function& function, const Step& step, AccessCounts* counts) {
    counts_ = counts;
    entry_ = entry;
    function_ = &function;
    step_ = &step;
    regions_ = step.regions;
    std::ranges::sort(regions_, {},
                      [](Region region) { return std::pair(region.address, region.bytes); });
    const bool together = step.is_cooperative;
    grid.x = together ? std::min(step.blocks, resident_blocks) : step.blocks;
    std::vector<unsigned> order(grid.x);
    std::iota(order.begin(), order.end(), 0);
    reorder(order);
    blocks_.resize(together ? grid.x : 1);
    for (auto next = order.begin(); next != order.end();) {
      for (Block& resident : blocks_) start(resident, *next++);
      finish_blocks();
      if (counts == nullptr) continue;
      for (Block& resident : blocks_) resident.accesses.count_into(*counts);
    }
  }

private:
  static AsyncCopies& copies_of(Hooks* self) {
    return static_cast<Machine*>(self)->current_->copies;
  }

  template <class Item>
  void reorder(std::vector<Item>& items) {
    for (size_t i = items.size(); i > 1; --i) {
      seed_ = lowering::mix(seed_, i);
      std::swap(items[i - 1], items[seed_ % i]);
    }
  }

  void start(Block& fresh, unsigned number) {
    const int threads = function_->threads;
    fresh.number = number;
    fresh.threads.assign(threads, {});
    fresh.shared.resize(ceil_div(function_->shared_bytes, sizeof(Chunk)));
    for (Chunk& chunk : fresh.shared) chunk.bytes.fill(static_cast<char>(poison));
    fresh.at_shuffle.assign(threads / warp_threads, 0);
    fresh.calls.assign(threads, nullptr);
    fresh.copies.reset(reinterpret_cast<char*>(fresh.shared.data()), function_->shared_bytes,
                       threads);
    fresh.unfinished = threads;
    release_all(fresh);
  }

  void release_all(Block& waiting) {
    warps_.resize(waiting.at_shuffle.size());
    std::iota(warps_.begin(), warps_.end(), 0);
    reorder(warps_);
    for (const int warp : warps_) release_warp(waiting, warp);
  }

  void release_warp(Block& waiting, int warp) {
    seed_ = lowering::mix(seed_, warp);
    const auto flipped = static_cast<int>(seed_ % warp_threads);
    for (int lane = 0; lane < warp_threads; ++lane) {
      waiting.ready.push_back(warp * warp_threads + (lane ^ flipped));
    }
  }

  void finish_blocks() {
    for (int idle_rounds = 0; idle_rounds < max_idle_rounds;) {
      const uint64_t before = progress_;
      bool is_done = true;
      for (Block& resident : blocks_) {
        run(resident);
        is_done &= resident.unfinished == 0;
      }
      if (is_done) return;
      idle_rounds = progress_ == before ? idle_rounds + 1 : 0;
    }
    fault("its threads wait for ever, at barriers that not all of them reach");
  }

  void run(Block& resident) {
    current_ = &resident;
    block.x = resident.number;
    shared = reinterpret_cast<char*>(resident.shared.data());
    resident.ready.insert(resident.ready.end(), resident.polling.begin(), resident.polling.end());
    resident.polling.clear();
    while (!resident.ready.empty()) {
      thread.x = resident.ready.back();
      resident.ready.pop_back();
      Fiber*& fiber = resident.threads[thread.x].fiber;
      if (fiber == nullptr) fiber = take_fiber();
      fiber->own = std::move(fiber->own).resume();
      if (error_) std::rethrow_exception(error_);
    }
  }

  Fiber* take_fiber() {
    if (!idle_.empty()) {
      Fiber* fiber = idle_.back();
      idle_.pop_back();
      return fiber;
    }
    Fiber* fiber = &fibers_.emplace_back();
    fiber->own = context::fiber(std::allocator_arg, context::protected_fixedsize_stack(stack_bytes),
                                [this, fiber](context::fiber&& scheduler) -> context::fiber {
                                  fiber->scheduler = std::move(scheduler);
                                  while (true) run_thread(*fiber);
                                });
    return fiber;
  }

  void run_thread(Fiber& fiber) {
    try {
      entry_(this, step_->arguments.data());
    } catch (const Error&) {
      error_ = std::current_exception();
    }
    --current_->unfinished;
    ++progress_;
    idle_.push_back(&fiber);
    suspend(fiber);
  }

  static void suspend(Fiber& fiber) { fiber.scheduler = std::move(fiber.scheduler).resume(); }
  Thread& running() { return current_->threads[thread.x]; }

  bool meet_block(bool vote) {
    ++progress_;
    current_->has_vote |= vote;
    if (++current_->at_barrier == function_->threads) {
      current_->at_barrier = 0;
      current_->last_vote = std::exchange(current_->has_vote, false);
      current_->copies.pass_barrier();
      release_all(*current_);
    }
    suspend(*running().fiber);
    return current_->last_vote;
  }

  void call_together(WarpCall* call) {
    const int warp = static_cast<int>(thread.x) / warp_threads;
    current_->calls[thread.x] = call;
    if (++current_->at_shuffle[warp] == warp_threads) {
      const std::span<WarpCall*, warp_threads> lanes(&current_->calls[warp * warp_threads],
                                                     warp_threads);
      const auto agrees = [&](const WarpCall* other) { return other && other->kind == call->kind; };
      if (!std::ranges::all_of(lanes, agrees))
        fault("the lanes of a warp are at different instructions");
      carry_out(lanes);
      std::ranges::fill(lanes, nullptr);
      current_->at_shuffle[warp] = 0;
      release_warp(*current_, warp);
    }
    suspend(*running().fiber);
  }

  void poll() {
    current_->polling.push_back(static_cast<int>(thread.x));
    suspend(*running().fiber);
  }

  unsigned long long exchange(unsigned long long bits, int lane) {
    const int warp = static_cast<int>(thread.x) / warp_threads;
    const unsigned slot = running().shuffles++ % 2;
    running().offers[slot] = bits;
    if (++current_->at_shuffle[warp] == warp_threads) {
      current_->at_shuffle[warp] = 0;
      release_warp(*current_, warp);
    }
    suspend(*running().fiber);
    return current_->threads[warp * warp_threads + lane].offers[slot];
  }

  // An access of no bytes is one that its lane leaves out.
  void check(const char* address, int bytes, int alignment, const void* site) const {
    const auto place = reinterpret_cast<uintptr_t>(address);
    if (bytes == 0) {
      if (counts_ != nullptr) current_->accesses.add(site, thread.x, false, 0, 0);
      return;
    }
    if ((place & (alignment - 1)) != 0) fault(text("an access of ", bytes, " bytes is misaligned"));
    const auto holds = [&](Region region) {
      const uintptr_t offset = place - reinterpret_cast<uintptr_t>(region.address);
      return region.bytes >= bytes && offset <= static_cast<uintptr_t>(region.bytes - bytes);
    };
    const bool is_shared = holds({shared, function_->shared_bytes});
    if (counts_ != nullptr)
      current_->accesses.add(site, thread.x, is_shared, is_shared ? address - shared : place,
                             bytes);
    if (is_shared) {
      if (const char* hazard = current_->copies.hazard(thread.x, address, bytes)) fault(hazard);
      return;
    }
    const auto after = std::ranges::upper_bound(regions_, address, {}, &Region::address);
    if (after == regions_.begin() || !holds(after[-1])) fault("an access lies outside its buffers");
  }

  [[noreturn]] void fault(const std::string& what) const {
    throw Error(ErrorKind::Internal,
                text("the emulator found a fault in the kernel ", function_->name, ": ", what));
  }

  Entry entry_ = nullptr;
  const Function* function_ = nullptr;
  const Step* step_ = nullptr;
  AccessCounts* counts_ = nullptr;
  std::vector<Region> regions_;
  std::vector<Block> blocks_;
  Block* current_ = nullptr;
  std::vector<int> warps_;
  uint64_t seed_ = 1;
  uint64_t progress_ = 0;
  std::exception_ptr error_;
  std::vector<Fiber*> idle_;
  std::deque<Fiber> fibers_;
};

Grid::Grid() = default;
Grid::~Grid() = default;

void Grid::launch(Entry entry, const Function& function, const Step& step, AccessCounts* counts) {
  if (machine_ == nullptr) machine_ = std::make_unique<Machine>();
  try {
    machine_->launch(entry, function, step, counts);
  } catch (...) {
    machine_.reset();
    throw;
  }
}

}  // namespace fusewright::cuda
