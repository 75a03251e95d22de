#include "runtime/program.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "runtime/sort.hpp"

namespace fusewright::cpu {

using lowering::Location;

namespace {

struct Job {
  const KernelCode::Group* group;
  void* const* buffers;
};

// Jobs that need no barrier between them.
struct Phase {
  size_t launch;
  std::vector<Job> jobs{};

  bool is_parallel = false;
  // Its parts go last to first, since the caches hold the end of the kernel's previous pass.
  bool is_reversed = false;
};

// The parts of one thread's share that have been taken, in this phase and in the next.
struct alignas(128) Progress {
  std::array<std::atomic<int64_t>, 2> taken{};
};

class Context : public RunContext {
public:
  explicit Context(const Program& program)
      : program_(program),
        arena_(Type{DType::UInt8, {program.storage.arena_bytes}}),
        tables_(program.launches.size()),
        progress_(program.threads),
        inputs_(program.storage.input_count) {
    for (size_t launch = 0; launch < tables_.size(); ++launch) {
      bind_buffers(launch);
      add_phases(launch);
    }
    scratch_stride_ = lowering::round_up(scratch_stride_, 4096);
    scratch_ = Tensor(Type{DType::UInt8, {program.threads, scratch_stride_}});
  }

  void run(std::span<fw_tensor* const> inputs, std::span<fw_tensor* const> outputs,
           double* seconds) override {
    for (size_t i = 0; i < inputs.size(); ++i) inputs_[i] = fw_tensor_data(inputs[i]);
    for (const lowering::Snapshot& snapshot : program_.storage.snapshots) {
      void*& input = inputs_[snapshot.input];
      if (input != fw_tensor_data(outputs[snapshot.output])) continue;
      input = std::memcpy(arena_.data<char>() + snapshot.offset, input, snapshot.bytes);
    }
    for (const auto& [slot, location] : patches_) *slot = address(*location, outputs);
    if (seconds != nullptr) std::fill_n(seconds, tables_.size(), 0.0);
    frame_.bad_extent = 0;

    if (is_parallel_) {
      for (Progress& progress : progress_) progress.taken[0].store(0, std::memory_order_relaxed);
#pragma omp parallel num_threads(program_.threads)
      work(omp_get_thread_num(), omp_get_num_threads(), seconds);
    } else {
      work(0, 1, seconds);
    }

    if (frame_.bad_extent != 0) {
      fail("index ", frame_.bad_index, " is out of range for an axis of ", frame_.bad_extent - 1,
           " elements");
    }
    for (const lowering::Copy& copy : program_.storage.copies) {
      std::memmove(fw_tensor_data(outputs[copy.output]), address(copy.from, outputs), copy.bytes);
    }
  }

private:
  void* address(const Location& location, std::span<fw_tensor* const> outputs) const {
    switch (location.kind) {
      case Location::Kind::Input: return inputs_[location.position];
      case Location::Kind::Output: return fw_tensor_data(outputs[location.position]);
      case Location::Kind::Constant: return location.constant.data();
      case Location::Kind::Arena: return arena_.data<char>() + location.position;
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
      const auto& packed = program_.launches[launch].packed[id];
      if (const Tensor& constant = location.constant) {
        // Kernels load from any address, and as bytes a mapped table needs no aligned copy.
        table[id] = constant.view({DType::UInt8, {constant.bytes()}}).data();
      } else {
        table[id] = packed != nullptr ? packed->data : address(location, {});
      }
    }
  }

  void add_phases(size_t launch) {
    const KernelCode& code = *program_.launches[launch].code;
    scratch_stride_ = std::max(scratch_stride_, code.scratch_bytes);
    int latest = -1;
    int passes = 0;
    for (const KernelCode::Group& group : code.groups) {
      if (std::exchange(latest, group.phase) != group.phase) phases_.push_back({launch});
      Phase& phase = phases_.back();
      phase.jobs.push_back({&group, tables_[launch].data()});

      if (phase.is_parallel || group.parts == 1 || program_.threads == 1) continue;
      phase.is_parallel = true;
      phase.is_reversed = passes++ % 2 == 1;
      is_parallel_ = true;
    }
  }

  void run_part(const Job& job, int64_t part, void* scratch) {
    const KernelCode::Group& group = *job.group;
    if (!group.sorting) return group.function(job.buffers, scratch, part, &frame_);
    const int64_t lines = group.sorting->outer * group.sorting->inner;
    sort_lines(*group.sorting, group.sorted_type, job.buffers, scratch, part * lines / group.parts,
               (part + 1) * lines / group.parts);
  }

  // A thread starts on its own share of each job, whose data its caches may still hold from the
  // phase before, and then helps the others with theirs.
  void share_out(const Phase& phase, int thread, int threads, int bank, void* scratch) {
    for (int turn = 0; turn < threads; ++turn) {
      const int owner = (thread + turn) % threads;
      std::atomic<int64_t>& taken = progress_[owner].taken[bank];
      int64_t next = taken.fetch_add(1, std::memory_order_relaxed);
      int64_t passed = 0;
      for (size_t i = 0; i < phase.jobs.size(); ++i) {
        const int64_t parts = phase.jobs[i].group->parts;
        const auto place = static_cast<int64_t>((owner + (parts < threads ? i : 0)) % threads);
        const int64_t first = parts * place / threads;
        const int64_t count = parts * (place + 1) / threads - first;
        for (; next < passed + count; next = taken.fetch_add(1, std::memory_order_relaxed)) {
          const int64_t nth = next - passed;
          run_part(phase.jobs[i], first + (phase.is_reversed ? count - 1 - nth : nth), scratch);
        }
        passed += count;
      }
    }
  }

  void work(int thread, int threads, double* seconds) {
    void* scratch = scratch_.data<char>() + thread * scratch_stride_;
    double since = seconds != nullptr ? omp_get_wtime() : 0;
    int bank = 0;
    for (size_t i = 0; i < phases_.size(); ++i) {
      const Phase& phase = phases_[i];
      const bool is_shared = phase.is_parallel && threads > 1;
      if (is_shared) {
        progress_[thread].taken[bank ^ 1].store(0, std::memory_order_relaxed);
        share_out(phase, thread, threads, bank, scratch);
        bank ^= 1;
      } else if (thread == 0) {
        for (const Job& job : phase.jobs) {
          for (int64_t part = 0; part < job.group->parts; ++part) run_part(job, part, scratch);
        }
      }
      const bool is_last = i + 1 == phases_.size();
      if (threads > 1 && (is_last ? seconds != nullptr : is_shared || phases_[i + 1].is_parallel)) {
#pragma omp barrier
      }
      if (seconds == nullptr || thread != 0) continue;
      const double now = omp_get_wtime();
      seconds[phase.launch] += now - std::exchange(since, now);
    }
  }

  Frame frame_;
  const Program& program_;
  Tensor arena_;
  Tensor scratch_;
  int64_t scratch_stride_ = 0;
  std::vector<std::vector<void*>> tables_;
  // The entries of the tables that depend on a run's tensors.
  std::vector<std::pair<void**, const Location*>> patches_;
  std::vector<Phase> phases_;
  std::vector<Progress> progress_;
  std::vector<void*> inputs_;
  bool is_parallel_ = false;
};

}  // namespace

std::unique_ptr<RunContext> Program::new_context() const {
  if (!runs_here) fail("this processor cannot run code for the chosen `isa`");
  return std::make_unique<Context>(*this);
}

void Program::report(Node kernel, AttrsRef facts) const {
  if (!kernel) {
    facts.set("arena_bytes", storage.arena_bytes);
    facts.set("threads", threads);
    return;
  }
  const KernelCode& code = *launches[positions.at(kernel)].code;
  facts.set("schedule", code.schedule);
  facts.set("code", code.loops);
  facts.set("bytes", code.cost.bytes);
  facts.set("flops", static_cast<int64_t>(std::min(code.cost.flops, 1e18)));
}

}  // namespace fusewright::cpu
