#include "runtime/program.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "runtime/routines.hpp"

namespace fusewright::cpu {
namespace {

using lowering::Copy;
using lowering::Location;
using lowering::Snapshot;

// Keeps the threads' scratch memory on different pages.
constexpr int64_t page = 4096;
constexpr int64_t max_scratch_bytes = int64_t{1} << 50;

struct Job {
  const Launch::Group* group;
  void* const* buffers;
  GroupFunction function = nullptr;
  Routine routine = nullptr;  // In place of the function.
  Ints arguments{};           // Of the routine.
  int64_t chunks = 1;
};

// Jobs that need no barrier between them.
struct Phase {
  size_t launch;
  std::vector<Job> jobs{};
  std::vector<int64_t> chunks{};  // By job.

  bool is_parallel = false;
  // Its chunks go last to first, since the caches hold the end of the kernel's previous pass.
  bool is_reversed = false;
};

class Context : public RunContext {
public:
  Context(const Program& program, Threads threads)
      : program_(program),
        threads_(threads),
        offsets_(program.storage.arena.size()),
        tables_(program.launches.size()),
        inputs_(program.storage.input_count) {
    for (size_t launch = 0; launch < tables_.size(); ++launch) {
      bind_buffers(launch);
      add_phases(launch);
    }
  }

  size_t bind_symbols(std::span<const int64_t> symbols) override {
    if (!is_sized_ || !std::ranges::equal(symbols, symbols_)) resize(symbols);
    return values_bytes_ + threads_.count * scratch_stride_;
  }

  void borrow_arena(void* arena) override {
    if (std::exchange(arena_, static_cast<char*>(arena)) == arena) return;
    for (const auto& [slot, position] : arena_slots_) *slot = arena_ + offsets_[position];
  }

  void run(std::span<fw_tensor* const> inputs, std::span<fw_tensor* const> outputs,
           double* seconds) override {
    for (size_t i = 0; i < inputs.size(); ++i) inputs_[i] = fw_tensor_data(inputs[i]);
    for (const Snapshot& snapshot : program_.storage.snapshots) {
      void*& input = inputs_[snapshot.input];
      if (input != fw_tensor_data(outputs[snapshot.output])) continue;
      input = std::memcpy(arena_ + offsets_[snapshot.position], input, snapshot.bytes.at(symbols_));
    }
    for (const auto& [slot, location] : patches_) *slot = address(*location, outputs);
    if (seconds != nullptr) std::fill_n(seconds, tables_.size(), 0.0);
    frame_.bad_extent = 0;

    if (is_parallel_) {
      with_team(threads_, [&](Team& team) { run_phases(&team, seconds); });
    } else {
      run_phases(nullptr, seconds);
    }

    if (frame_.bad_extent != 0) {
      fail("index ", frame_.bad_index, " is out of range for an axis of ", frame_.bad_extent - 1,
           " elements");
    }
    for (const Copy& copy : program_.storage.copies) {
      std::memmove(fw_tensor_data(outputs[copy.output]), address(copy.from, outputs),
                   copy.bytes.at(symbols_));
    }
  }

private:
  void* address(const Location& location, std::span<fw_tensor* const> outputs) const {
    switch (location.kind) {
      case Location::Kind::Input: return inputs_[location.position];
      case Location::Kind::Output: return fw_tensor_data(outputs[location.position]);
      case Location::Kind::Constant: return location.constant.data();
      case Location::Kind::Arena: return arena_ + offsets_[location.position];
      default: return nullptr;
    }
  }

  void bind_buffers(size_t launch) {
    const std::vector<Location>& locations = program_.storage.buffers[launch];
    std::vector<void*>& table = tables_[launch];
    table.resize(locations.size());
    for (size_t id = 0; id < table.size(); ++id) {
      const Location& location = locations[id];
      if (location.kind == Location::Kind::Input || location.kind == Location::Kind::Output) {
        patches_.emplace_back(&table[id], &location);
        continue;
      }
      if (location.kind == Location::Kind::Arena) {
        arena_slots_.emplace_back(&table[id], location.position);
        continue;
      }
      if (const Tensor& constant = location.constant) {
        // Kernels load from any address, and as bytes a mapped table needs no aligned copy.
        table[id] = constant.view({DType::UInt8, {constant.bytes()}}).data();
      }
    }
  }

  void add_phases(size_t position) {
    const Launch& launch = program_.launches[position];
    int latest = -1;
    for (size_t i = 0; i < launch.groups.size(); ++i) {
      const Launch::Group& group = launch.groups[i];
      if (std::exchange(latest, group.phase) != group.phase) phases_.push_back({position});
      Job job{&group, tables_[position].data()};
      if (group.routine.empty()) {
        void* function = launch.code->loaded->function(group_symbol(i));
        job.function = reinterpret_cast<GroupFunction>(function);
      } else {
        job.routine = routine_named(group.routine, group.arguments.size());
        job.arguments.resize(group.arguments.size());
      }
      phases_.back().jobs.push_back(std::move(job));
      phases_.back().chunks.push_back(1);
    }
  }

  // Works out all that depends on the symbols. Only its first call allocates.
  void resize(std::span<const int64_t> symbols) {
    is_sized_ = false;
    symbols_.assign(symbols.begin(), symbols.end());
    frame_.symbols = symbols_.data();
    arena_ = nullptr;
    values_bytes_ = program_.storage.arena.lay_out(symbols, offsets_);
    int64_t scratch_bytes = 0;
    is_parallel_ = false;
    size_t launch = 0;
    int passes = 0;
    for (Phase& phase : phases_) {
      if (std::exchange(launch, phase.launch) != phase.launch) passes = 0;
      phase.is_parallel = false;
      for (size_t i = 0; i < phase.jobs.size(); ++i) {
        const Launch::Group& group = *phase.jobs[i].group;
        phase.chunks[i] = phase.jobs[i].chunks = group.chunks.at(symbols);
        for (size_t k = 0; k < group.arguments.size(); ++k)
          phase.jobs[i].arguments[k] = group.arguments[k].at(symbols);
        scratch_bytes = std::max(scratch_bytes, group.scratch_bytes.at(symbols));
        phase.is_parallel |=
            phase.chunks[i] > 1 && threads_.count > 1 && group.spare_work.at(symbols) >= 0;
      }
      phase.is_reversed = phase.is_parallel && passes++ % 2 == 1;
      is_parallel_ |= phase.is_parallel;
    }
    if (scratch_bytes > max_scratch_bytes)
      fail("the intermediate values need more memory than exists");
    scratch_stride_ = lowering::round_up(scratch_bytes, page);
    is_sized_ = true;
  }

  void run_chunk(const Job& job, int64_t chunk, void* scratch) {
    if (job.routine == nullptr) return job.function(job.buffers, scratch, chunk, &frame_);
    job.routine(job.arguments, job.buffers, scratch, chunk, job.chunks);
  }

  // `team` is null if no phase is parallel.
  void run_phases(Team* team, double* seconds) {
    using Clock = std::chrono::steady_clock;
    Clock::time_point since = seconds != nullptr ? Clock::now() : Clock::time_point();
    char* const scratch = arena_ + values_bytes_;
    for (const Phase& phase : phases_) {
      if (phase.is_parallel) {
        team->share_out(phase.chunks, phase.is_reversed, [&](size_t job, int64_t chunk, int seat) {
          run_chunk(phase.jobs[job], chunk, scratch + seat * scratch_stride_);
        });
      } else {
        for (const Job& job : phase.jobs) {
          for (int64_t chunk = 0; chunk < job.chunks; ++chunk) run_chunk(job, chunk, scratch);
        }
      }
      if (seconds == nullptr) continue;
      const Clock::time_point now = Clock::now();
      seconds[phase.launch] +=
          std::chrono::duration<double>(now - std::exchange(since, now)).count();
    }
  }

  Frame frame_;
  const Program& program_;
  Threads threads_;
  Ints symbols_;
  bool is_sized_ = false;
  // It is borrowed for each run, and holds the values and then the scratch memory of each thread.
  char* arena_ = nullptr;
  Ints offsets_;
  int64_t values_bytes_ = 0;
  int64_t scratch_stride_ = 0;
  std::vector<std::vector<void*>> tables_;
  // The entries of the tables that depend on a run's tensors.
  std::vector<std::pair<void**, const Location*>> patches_;
  // Those that depend on the arena, with their positions in it.
  std::vector<std::pair<void**, int64_t>> arena_slots_;
  std::vector<Phase> phases_;
  std::vector<void*> inputs_;
  bool is_parallel_ = false;
};

}  // namespace

std::unique_ptr<RunContext> RunnableProgram::new_context() const {
  if (!program_.runs_here) fail("this processor cannot run code for the chosen `isa`");
  return std::make_unique<Context>(program_, threads_);
}

void RunnableProgram::report(Node kernel, AttrsRef facts) const {
  if (!kernel) {
    facts.set("arena_bytes", program_.storage.arena.hinted_bytes());
    facts.set("threads", threads_.count);
    return;
  }
  const Launch& launch = program_.launches[program_.positions.at(kernel)];
  facts.set("schedule",
            text(launch.code->schedule, launch.tuning.empty() ? "" : "; tuned: ", launch.tuning));
  facts.set("code", launch.code->loops);
  facts.set("bytes", launch.bytes);
  facts.set("flops", static_cast<int64_t>(std::min(launch.flops, 1e18)));
}

}  // namespace fusewright::cpu
