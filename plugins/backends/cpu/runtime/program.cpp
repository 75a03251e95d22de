#include "runtime/program.hpp"

#include <algorithm>
#include <chrono>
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
  std::vector<int64_t> parts{};  // By job.

  bool is_parallel = false;
  // Its parts go last to first, since the caches hold the end of the kernel's previous pass.
  bool is_reversed = false;
};

class Context : public RunContext {
public:
  explicit Context(const Program& program)
      : program_(program),
        arena_(Type{DType::UInt8, {program.storage.arena_bytes}}),
        tables_(program.launches.size()),
        inputs_(program.storage.input_count) {
    for (size_t launch = 0; launch < tables_.size(); ++launch) {
      bind_buffers(launch);
      add_phases(launch);
    }
    scratch_stride_ = lowering::round_up(scratch_stride_, 4096);
    scratch_ = Tensor(Type{DType::UInt8, {program.threads.count, scratch_stride_}});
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
      with_team(program_.threads, [&](Team& team) { run_phases(&team, seconds); });
    } else {
      run_phases(nullptr, seconds);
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
      phase.parts.push_back(group.chunks);

      if (phase.is_parallel || group.chunks == 1 || program_.threads.count == 1) continue;
      phase.is_parallel = true;
      phase.is_reversed = passes++ % 2 == 1;
      is_parallel_ = true;
    }
  }

  void run_part(const Job& job, int64_t part, void* scratch) {
    const KernelCode::Group& group = *job.group;
    if (!group.sorting) return group.function(job.buffers, scratch, part, &frame_);
    const int64_t lines = group.sorting->outer * group.sorting->inner;
    sort_lines(*group.sorting, group.sorted_type, job.buffers, scratch, part * lines / group.chunks,
               (part + 1) * lines / group.chunks);
  }

  // `team` is null if no phase is parallel.
  void run_phases(Team* team, double* seconds) {
    using Clock = std::chrono::steady_clock;
    Clock::time_point since = seconds != nullptr ? Clock::now() : Clock::time_point();
    char* const scratch = scratch_.data<char>();
    for (const Phase& phase : phases_) {
      if (phase.is_parallel) {
        team->share_out(phase.parts, phase.is_reversed, [&](size_t job, int64_t part, int seat) {
          run_part(phase.jobs[job], part, scratch + seat * scratch_stride_);
        });
      } else {
        for (const Job& job : phase.jobs) {
          for (int64_t part = 0; part < job.group->chunks; ++part) run_part(job, part, scratch);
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
  Tensor arena_;
  Tensor scratch_;
  int64_t scratch_stride_ = 0;
  std::vector<std::vector<void*>> tables_;
  // The entries of the tables that depend on a run's tensors.
  std::vector<std::pair<void**, const Location*>> patches_;
  std::vector<Phase> phases_;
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
    facts.set("threads", threads.count);
    return;
  }
  const KernelCode& code = *launches[positions.at(kernel)].code;
  facts.set("schedule", code.schedule);
  facts.set("code", code.loops);
  facts.set("bytes", code.cost.bytes);
  facts.set("flops", static_cast<int64_t>(std::min(code.cost.flops, 1e18)));
}

}  // namespace fusewright::cpu
