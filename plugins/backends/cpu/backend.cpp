// The CPU backend: lowers each kernel to loops, and compiles those with LLVM in this process.
#include <algorithm>
#include <fstream>
#include <mutex>
#include <unordered_set>

#include "emit/kernel.hpp"
#include "jit/builder.hpp"
#include "jit/object_cache.hpp"
#include "lowering/layouts.hpp"
#include "runtime/program.hpp"
#include "runtime/sort.hpp"

namespace fusewright::cpu {
namespace {

// Under `deterministic`, sums are shared out as for this many cores, whatever the real number.
constexpr int64_t deterministic_cores = 8;
// Only their proportions matter: they rank plans, and promise no time.
constexpr lowering::Speeds speeds{.cycles_per_second = 3e9,
                                  .bytes_per_second = 30e9,
                                  .launch_seconds = 1e-6,
                                  .barrier_seconds = 0.5e-6};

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

struct Lowered {
  Node node;
  lowering::Kernel kernel;
  std::string loops{};
};

class CpuBackend : public Backend {
public:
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
            .bytes_per_second = speeds.bytes_per_second,
            .launch_seconds = speeds.launch_seconds,
            .atomics = true,
            .grid_barrier = true};
  }

  Price price(Graph body) const override {
    const lowering::Kernel kernel =
        lowering::lower(body, {.hardware = hardware_, .for_price = true, .winograd = winograd_});
    const lowering::Cost cost = lowering::estimate(kernel, hardware_, speeds);
    Price price;
    price.seconds = cost.seconds;
    price.global_bytes = cost.bytes;
    price.on_chip_bytes = std::min(kernel.scratch_bytes, hardware_.max_scratch_bytes());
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
  std::unique_ptr<Program> build(Graph plan) {
    std::erase_if(codes_, [](const auto& entry) { return entry.second.expired(); });
    auto program = std::make_unique<Program>();
    program->threads = threads_;
    program->runs_here = jit_.machine().runs_here;
    lowering::StoragePlanner storage(plan);
    std::vector<std::function<void()>> jobs;
    for (Lowered& lowered : lower_all(plan)) {
      storage.add(lowered.node, lowered.kernel);
      program->positions[lowered.node] = program->launches.size();
      Launch& launch = program->launches.emplace_back(Launch{lowered.node, nullptr, {}});
      for (const lowering::Buffer& buffer : lowered.kernel.buffers) {
        launch.packed.push_back(buffer.packing != nullptr ? weights_.request(buffer) : nullptr);
      }
      if (!dump_directory_.empty()) dump(lowered.kernel, program->launches.size() - 1);
      launch.code = code_for(std::move(lowered), jobs);
    }
    program->storage = storage.finish();
    std::ranges::move(weights_.take_jobs(), std::back_inserter(jobs));
    run_in_parallel(jobs, threads_);
    return program;
  }

  std::vector<Lowered> lower_all(Graph plan) const {
    const Nodes nodes = plan.nodes("Fused");
    std::vector<Lowered> all(nodes.size());
    const std::unordered_set<Value> updates = new_values_of_inputs(plan);
    lowering::LayoutChooser layouts;
    std::vector<std::function<void()>> jobs;
    for (const Node node : nodes) {
      lowering::LoweringOptions options{.hardware = hardware_, .winograd = winograd_};
      layouts.choose(node, options);
      for (const Value output : node.outputs()) {
        if (updates.contains(output)) options.updating.push_back(static_cast<int>(output.index()));
      }
      jobs.emplace_back([node, options, &lowered = all[jobs.size()]] {
        lowered = {node, lowering::lower(node.body(), options)};
        lowered.loops = lowering::describe(lowered.kernel);
      });
    }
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

  void dump(const lowering::Kernel& kernel, size_t position) const {
    Builder builder(jit_.machine());
    emit_kernel(builder, kernel);
    const std::string path = text(dump_directory_, "/kernel", position, ".txt");
    std::ofstream file(path);
    file << lowering::describe(kernel) << '\n' << jit_.assembly(builder) << std::flush;
    if (!file) fail("cannot write ", path, "; `dump_directory` must name a folder that exists");
  }

  void generate(const lowering::Kernel& kernel, KernelCode& code) {
    std::optional<std::string> object = cache_.find(code.loops);
    if (!object) {
      Builder builder(jit_.machine());
      emit_kernel(builder, kernel);
      object = jit_.compile(builder);
      cache_.store(code.loops, *object);
    }
    const bool runs_here = jit_.machine().runs_here;
    if (runs_here) code.object = jit_.load(*object);
    code.schedule = lowering::schedule_name(kernel);
    code.cost = lowering::estimate(kernel, hardware_, speeds);
    code.scratch_bytes = kernel.scratch_bytes;
    for (const lowering::Group& group : kernel.groups) {
      KernelCode::Group entry{group.phase, group.parts, nullptr, group.stages[0].sorting};
      if (entry.sorting) {
        entry.sorted_type = kernel.buffers[entry.sorting->keys].dtype;
        code.scratch_bytes = std::max(code.scratch_bytes, sort_scratch_bytes(*entry.sorting));
      } else if (runs_here) {
        entry.function = reinterpret_cast<GroupFunction>(
            code.object->function(group_symbol(code.groups.size())));
      }
      code.groups.push_back(entry);
    }
  }

  Threads threads_;
  bool winograd_;
  std::string dump_directory_;
  Jit jit_;
  cache::DiskCache cache_;
  lowering::Hardware hardware_;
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
