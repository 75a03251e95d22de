// The CPU backend: lowers each kernel to loops, and compiles those with LLVM in this process.
#include <algorithm>
#include <fstream>
#include <mutex>
#include <unordered_set>

#include "emit/kernel.hpp"
#include "jit/builder.hpp"
#include "jit/object_cache.hpp"
#include "runtime/program.hpp"
#include "runtime/sort.hpp"
#include "schedule/layouts.hpp"

namespace fusewright::cpu {
namespace {

// Under `deterministic`, sums are shared out as for this many cores, whatever the real number.
constexpr int64_t deterministic_cores = 8;

std::unordered_set<Value> new_values_of_inputs(Graph plan) {
  std::unordered_set<Value> values;
  for (size_t position = 0; position < plan.output_count(); ++position) {
    if (!plan.output_updates(position)) continue;
    Value value = plan.output(position);
    while (const auto view = value.producer("Reshape")) value = view->input(0);
    values.insert(value);
  }
  return values;
}

bool has_symbols(Graph plan) {
  const auto is_fixed = [](Value value) { return all_numbers(value.extents()); };
  return !std::ranges::all_of(plan.inputs(), is_fixed) ||
         std::ranges::any_of(plan.nodes("Fused"), [&](Node kernel) {
           return !std::ranges::all_of(kernel.outputs(), is_fixed);
         });
}

struct Lowered {
  Node node;
  Kernel kernel;
  std::string loops{};
  std::string steps{};
};

class CpuBackend : public Backend {
public:
  static constexpr bool kTakesSymbolicExtents = true;

  CpuBackend(AttrsView options, AttrsView settings)
      : threads_(choose_threads(options.get_int("threads"), options.get_string("thread_pool"))),
        winograd_(options.get_bool("winograd")),
        dump_directory_(options.get_string("dump_directory")),
        jit_(machine_named(options.get_string("isa"))),
        cache_(object_cache(jit_.machine(), settings.get_string("cache_directory", ""))) {
    const Machine& machine = jit_.machine();
    hardware_ = {
        .cores = settings.get_bool("deterministic", false) ? deterministic_cores : threads_.count,
        .vector_bytes = machine.vector_bytes,
        .vector_registers = machine.vector_registers,
        .fma = machine.fma,
        .l1_bytes = machine.l1_bytes,
        .l2_bytes = machine.l2_bytes,
        .l3_bytes = machine.l3_bytes};
  }

  Target target() const override {
    return {.size = sizeof(Target),
            .cores = hardware_.cores,
            .vector_bytes = hardware_.vector_bytes,
            .on_chip_bytes = hardware_.max_scratch_bytes(),
            .bytes_per_second = bytes_per_second,
            .launch_seconds = launch_seconds,
            .atomics = true,
            .grid_barrier = true};
  }

  Price price(Graph body) const override {
    KernelOptions options = options_for({});
    options.for_price = true;
    const Kernel kernel = schedule(body, options);
    const Cost cost = estimate(kernel, hardware_);
    Price price;
    price.seconds = cost.seconds;
    price.global_bytes = cost.bytes;
    for (const TaskLoop& group : kernel.groups) {
      const int64_t bytes = std::min(group.scratch_bytes.hint(), hardware_.max_scratch_bytes());
      price.on_chip_bytes = std::max(price.on_chip_bytes, bytes);
    }
    price.accumulates = cost.accumulates;
    price.barrier = cost.barrier;
    return price;
  }

  std::unique_ptr<Executable> compile(Graph plan) override {
    const std::lock_guard lock(compiling_);
    try {
      return build(plan);
    } catch (...) {
      weights_.forget_all();
      codes_.clear();
      throw;
    }
  }

private:
  // For both a kernel's price and its code, so that the two are of the same loops.
  KernelOptions options_for(Layouts layouts) const {
    return {.hardware = hardware_, .winograd = winograd_, .layouts = std::move(layouts)};
  }

  std::unique_ptr<Program> build(Graph plan) {
    std::erase_if(codes_, [](const auto& entry) { return entry.second.expired(); });
    auto program = std::make_unique<Program>();
    program->threads = threads_;
    program->runs_here = jit_.machine().runs_here;
    StoragePlanner storage(plan);
    std::vector<std::function<void()>> jobs;
    for (Lowered& lowered : lower_all(plan)) {
      storage.add(lowered.node, lowered.kernel.buffers, stages_of(lowered.kernel.groups));
      program->positions[lowered.node] = program->launches.size();
      Launch& launch = program->launches.emplace_back(launch_of(lowered));
      launch.packed.resize(lowered.kernel.buffers.size());
      for (const auto& [id, packing] : lowered.kernel.packings)
        launch.packed[id] = weights_.request(packing);
      if (!dump_directory_.empty()) dump(lowered, program->launches.size() - 1);
      launch.code = code_for(std::move(lowered), jobs);
    }
    program->storage = storage.finish(cache_line);
    std::ranges::move(weights_.take_jobs(), std::back_inserter(jobs));
    run_in_parallel(jobs, threads_);
    return program;
  }

  Launch launch_of(const Lowered& lowered) const {
    const Kernel& kernel = lowered.kernel;
    Launch launch{lowered.node, nullptr, {}, {}, estimate(kernel, hardware_)};
    for (const TaskLoop& group : kernel.groups) {
      Launch::Group entry{group.phase, group.chunks, group.spare_work, group.scratch_bytes};
      if (const Sort* sort = group.stages[0].sort()) {
        entry.sort = *sort;
        entry.sorted_type = kernel.buffers[sort->keys].dtype;
        entry.scratch_bytes = sort_scratch_bytes(*sort);
      }
      launch.groups.push_back(entry);
    }
    return launch;
  }

  std::vector<Lowered> lower_all(Graph plan) const {
    const Nodes nodes = plan.nodes("Fused");
    std::vector<Lowered> all(nodes.size());
    const std::unordered_set<Value> updates = new_values_of_inputs(plan);
    LayoutChooser layouts;
    std::vector<std::function<void()>> jobs;
    for (const Node node : nodes) {
      KernelOptions options = options_for(layouts.choose(node));
      for (const Value output : node.outputs()) {
        if (updates.contains(output)) options.updating.push_back(static_cast<int>(output.index()));
      }
      jobs.emplace_back([this, node, options, &lowered = all[jobs.size()]] {
        lowered.node = node;
        lowered.kernel =
            schedule(node.body(), options, dump_directory_.empty() ? nullptr : &lowered.steps);
      });
    }
    // A guard changes what later proofs find, so symbolic kernels take turns, and are printed only
    // when all guards are known.
    if (has_symbols(plan)) {
      for (const std::function<void()>& job : jobs) job();
    } else {
      run_in_parallel(jobs, threads_);
    }
    jobs.clear();
    for (Lowered& lowered : all)
      jobs.emplace_back([&lowered] { lowered.loops = describe(lowered.kernel); });
    run_in_parallel(jobs, threads_);
    return all;
  }

  std::shared_ptr<KernelCode> code_for(Lowered lowered, std::vector<std::function<void()>>& jobs) {
    std::weak_ptr<KernelCode>& known = codes_[lowered.loops];
    std::shared_ptr<KernelCode> code = known.lock();
    if (code != nullptr) return code;
    known = code = std::make_shared<KernelCode>();
    code->loops = std::move(lowered.loops);
    jobs.emplace_back(
        [this, code, kernel = std::move(lowered.kernel)] { generate(kernel, *code); });
    return code;
  }

  void dump(const Lowered& lowered, size_t position) const {
    const auto write = [&](const char* name, const std::string& contents) {
      const std::string path = text(dump_directory_, '/', name, position, ".txt");
      std::ofstream file(path);
      file << contents << std::flush;
      if (!file) fail("cannot write ", path, "; `dump_directory` must name a folder that exists");
    };
    Builder builder(jit_.machine());
    emit_kernel(builder, lowered.kernel);
    write("kernel", lowered.loops + '\n' + jit_.assembly(builder));
    write("steps", lowered.steps);
  }

  void generate(const Kernel& kernel, KernelCode& code) {
    std::optional<std::string> object = cache_.find(code.loops);
    if (!object) {
      Builder builder(jit_.machine());
      emit_kernel(builder, kernel);
      object = jit_.compile(builder);
      cache_.store(code.loops, *object);
    }
    const bool runs_here = jit_.machine().runs_here;
    if (runs_here) code.object = jit_.load(*object);
    code.schedule = schedule_name(kernel);
    for (const TaskLoop& group : kernel.groups) {
      const bool is_called = runs_here && !group.stages[0].sort();
      void* function =
          is_called ? code.object->function(group_symbol(code.functions.size())) : nullptr;
      code.functions.push_back(reinterpret_cast<GroupFunction>(function));
    }
  }

  Threads threads_;
  bool winograd_;
  std::string dump_directory_;
  Jit jit_;
  cache::DiskCache cache_;
  Hardware hardware_;
  std::mutex compiling_;
  PackedWeights weights_;
  std::unordered_map<std::string, std::weak_ptr<KernelCode>> codes_;
};

}  // namespace
}  // namespace fusewright::cpu

FUSEWRIGHT_PLUGIN(registry) {
  fusewright::add_backend<fusewright::cpu::CpuBackend>(
      registry, "cpu", "Vectorised kernels for all cores, compiled in process by LLVM",
      {{"threads", 0, "How many threads compile and run; 0 for one on each core"},
       {"thread_pool", "own", "Whose threads those are: own, or openmp to share them with PyTorch"},
       {"isa", "native", "The instructions to use: native, sse2, avx2, avx512 or neon"},
       {"winograd", true, "Use fewer multiplications for wide 3x3 convolutions, at some accuracy"},
       {"dump_directory", "", "A folder to get the loops and the assembly of each kernel"}});
}
