// Lowers each kernel to loops, and compiles those with LLVM in this process.
#include "backend.hpp"

#include <algorithm>
#include <fstream>
#include <mutex>
#include <unordered_set>

#include "emit/kernel.hpp"
#include "jit/object_cache.hpp"
#include "jit/objects.hpp"
#include "lowering/build/layout_chooser.hpp"
#include "runtime/packed_weights.hpp"
#include "runtime/sort.hpp"
#include "schedule/cost.hpp"
#include "tune/tuner.hpp"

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
  std::string tuning{};
};

// A packed matrix, and the buffer of a kernel that it is to become.
struct PackedBuffer {
  size_t launch;
  BufferId id;
  int64_t bytes;
  std::shared_ptr<const PackedMatrix> matrix;

  Tensor tensor() const {
    using Owner = std::shared_ptr<const PackedMatrix>;
    const auto release = [](void* owner) { delete static_cast<Owner*>(owner); };
    return Tensor::wrap({DType::UInt8, {bytes}}, matrix->data, release, new Owner(matrix));
  }
};

class LlvmCompiler : public PlanCompiler {
public:
  LlvmCompiler(AttrsView options, AttrsView settings, const Workers& workers)
      : workers_(workers),
        winograd_(options.get_bool("winograd")),
        attention_(options.get_bool("attention")),
        dump_directory_(options.get_string("dump_directory")),
        jit_(machine_named(options.get_string("isa"))),
        cache_(object_cache(jit_.machine(), settings.get_string("cache_directory", ""))),
        objects_(jit_, cache_) {
    const Machine& machine = jit_.machine();
    hardware_ = {
        .cores =
            settings.get_bool("deterministic", false) ? deterministic_cores : workers.threads.count,
        .vector_bytes = machine.vector_bytes,
        .vector_registers = machine.vector_registers,
        .fma = machine.fma,
        .l1_bytes = machine.l1_bytes,
        .l2_bytes = machine.l2_bytes,
        .l3_bytes = machine.l3_bytes,
        .streams = !machine.streams_slowly || workers.threads.count >= min_cores_to_fill_memory,
        .dots = machine.dots,
        .factors_scales = options.get_bool("factor_scales"),
        .halves_weights = options.get_bool("halve_weights")};
    if (!options.get_bool("bfloat16_dot")) hardware_.dots.bfloats = {};
    if (options.get_bool("tune") && !settings.get_bool("deterministic", false) && machine.runs_here)
      tuner_.emplace(workers_, cache_, std::bind_front(&LlvmCompiler::compile_alone, this));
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

  Program compile(Graph plan) override {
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
    return {.hardware = hardware_,
            .winograd = winograd_,
            .attention = attention_,
            .layouts = std::move(layouts)};
  }

  Program build(Graph plan) {
    std::erase_if(codes_, [](const auto& entry) { return entry.second.expired(); });
    Program program;
    program.triple = jit_.machine().triple;
    program.features = jit_.machine().features;
    program.runs_here = jit_.machine().runs_here;
    StoragePlanner storage(plan);
    std::vector<PackedBuffer> packed;
    std::vector<std::function<void()>> jobs;
    for (Lowered& lowered : lower_all(plan)) {
      storage.add(lowered.node, lowered.kernel.buffers, stages_of(lowered.kernel.groups));
      const size_t position = program.positions[lowered.node] = program.launches.size();
      Launch& launch = program.launches.emplace_back(launch_of(lowered.kernel));
      launch.tuning = lowered.tuning;
      for (const auto& [id, packing] : lowered.kernel.packings)
        packed.push_back({position, id, packing->bytes, weights_.request(packing)});
      if (!dump_directory_.empty()) dump(lowered, position);
      launch.code = code_for(std::move(lowered), jobs);
    }
    program.storage = storage.finish(cache_line);
    std::ranges::move(weights_.take_jobs(), std::back_inserter(jobs));
    workers_.run(jobs, workers_.threads);
    for (const PackedBuffer& buffer : packed) {
      program.storage.buffers[buffer.launch][buffer.id] = {Location::Kind::Constant, 0,
                                                           buffer.tensor()};
    }
    return program;
  }

  Launch launch_of(const Kernel& kernel) const {
    const Cost cost = estimate(kernel, hardware_);
    Launch launch{.bytes = cost.bytes, .flops = cost.flops};
    for (const TaskLoop& group : kernel.groups) {
      Launch::Group entry{group.phase, group.chunks, group.spare_work, group.scratch_bytes};
      if (const Sort* sort = group.stages[0].sort()) {
        const auto dtype = static_cast<int64_t>(kernel.buffers[sort->keys].dtype);
        entry.routine = "sort";
        entry.arguments = {dtype,           sort->keys,  sort->values,
                           sort->positions, sort->outer, sort->length,
                           sort->inner,     sort->kept,  sort->descending ? 1 : 0};
        entry.scratch_bytes = sort_scratch_bytes(*sort);
      }
      launch.groups.push_back(entry);
    }
    return launch;
  }

  std::vector<Lowered> lower_all(Graph plan) {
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
        if (tuner_) lowered.tuning = tuner_->tune(node.body(), options, lowered.kernel);
      });
    }
    // A guard changes what later proofs find, so symbolic kernels take turns, and are printed only
    // when all guards are known. Kernels that are timed need the cores to themselves.
    if (has_symbols(plan) || tuner_) {
      for (const std::function<void()>& job : jobs) job();
    } else {
      workers_.run(jobs, workers_.threads);
    }
    jobs.clear();
    for (Lowered& lowered : all)
      jobs.emplace_back([&lowered] { lowered.loops = describe(lowered.kernel); });
    workers_.run(jobs, workers_.threads);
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

  Launch compile_alone(const Kernel& kernel, Ints& symbols) {
    Builder builder(jit_.machine());
    symbols = emit_kernel(builder, kernel);
    const auto code = std::make_shared<KernelCode>();
    code->loops = describe(kernel);
    generate(kernel, *code);
    Launch launch = launch_of(kernel);
    launch.code = code;
    return launch;
  }

  void dump(const Lowered& lowered, size_t position) const {
    const auto write = [&](const char* name, const std::string& contents) {
      const std::string path = text(dump_directory_, '/', name, position, ".txt");
      std::ofstream file(path);
      file << contents << std::flush;
      if (!file) fail("cannot write ", path, "; `dump_directory` must name a folder that exists");
    };
    const auto emit = [&](Builder& builder) { emit_kernel(builder, lowered.kernel); };
    write("kernel", lowered.loops + '\n' + objects_.assembly(emit));
    write("steps", lowered.steps);
  }

  void generate(const Kernel& kernel, KernelCode& code) {
    code.image =
        objects_.image(code.loops, [&](Builder& builder) { emit_kernel(builder, kernel); });
    if (jit_.machine().runs_here) code.loaded = std::make_unique<Code>(code.image);
    code.schedule = schedule_name(kernel);
  }

  Workers workers_;
  bool winograd_;
  bool attention_;
  std::string dump_directory_;
  Jit jit_;
  cache::DiskCache cache_;
  Objects objects_;
  Hardware hardware_;
  std::mutex compiling_;
  PackedWeights weights_;
  std::optional<Tuner> tuner_;
  std::unordered_map<std::string, std::weak_ptr<KernelCode>> codes_;
};

}  // namespace
}  // namespace fusewright::cpu

fusewright::cpu::PlanCompiler* fusewright_cpu_compiler(
    const fw_attrs* options, const fw_attrs* settings,
    const fusewright::cpu::PlanCompiler::Workers* workers) {
  using fusewright::AttrsView;
  return new fusewright::cpu::LlvmCompiler(AttrsView(options), AttrsView(settings), *workers);
}
