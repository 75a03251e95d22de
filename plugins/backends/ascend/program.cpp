#include "program.hpp"

#include <chrono>
#include <cmath>
#include <cstring>
#include <unordered_map>
#include <unordered_set>

#include "tiling.hpp"

namespace fusewright::ascend {
namespace {

struct Launch {
  Kernel kernel;
  Tiling tiling;
};

Value behind_views(Value value) {
  while (const auto reshape = value.producer("Reshape")) value = reshape->input(0);
  return value;
}

class Simulation : public Executable {
public:
  Simulation(Graph graph, const Chip& description)
      : plan(graph), nodes(graph.nodes()), chip(description) {
    for (const Node node : nodes) {
      if (!node.body()) continue;
      Kernel kernel(node.body());
      Tiling tiling = choose_tiling(kernel, chip);
      launches.emplace(node, Launch{std::move(kernel), std::move(tiling)});
    }
    for (size_t i = 0; i < plan.output_count(); ++i) {
      const std::optional<size_t> input = plan.output_updates(i);
      if (input) parameters_.insert({plan.input(*input), behind_views(plan.output(i))});
    }
  }

  std::unique_ptr<RunContext> new_context() const override;

  void report(Node kernel, AttrsRef facts) const override {
    double bytes = 0;
    double weights = 0;
    double seconds = 0;
    int64_t peak = 0;
    for (const Node node : kernel ? Nodes{kernel} : nodes) {
      if (!node.body()) continue;
      const Tiling& tiling = launches.at(node).tiling;
      bytes += tiling.usage.total_bytes();
      weights += weight_bytes(node);
      seconds += tiling.estimated_seconds;
      peak = std::max(peak, tiling.usage.ub_peak);
    }
    facts.set("simulated", true);
    facts.set("bytes", bytes);
    facts.set("global_memory_bytes", static_cast<int64_t>(bytes));
    facts.set("global_memory_weight_bytes", static_cast<int64_t>(weights));
    facts.set("ub_peak_bytes", peak);
    facts.set("estimated_seconds", seconds);
    if (!kernel) return;
    const Tiling& tiling = launches.at(kernel).tiling;
    facts.set("tiles", element_count(tiling.grid));
    const std::string place = tiling.on_ai_cpu
                                  ? "AI CPU"
                                  : text("tiles ", element_count(tiling.grid), ", cores ",
                                         tiling.cores, ", UB peak ", peak, " B");
    facts.set("schedule",
              text("simulated: ", place, ", estimated ", std::llround(seconds * 1e6), " us"));
  }

  Graph plan;
  Nodes nodes;
  Chip chip;
  std::unordered_map<Node, Launch> launches;

private:
  // Weights are constants, and the inputs that the plan updates.
  double weight_bytes(Node node) const {
    const auto& [kernel, tiling] = launches.at(node);
    double sum = 0;
    for (size_t i = 0; i < tiling.usage.bytes.size(); ++i) {
      Value value;
      if (i >= kernel.buffers.size()) {
        value = node.output(i - kernel.buffers.size());
      } else if (kernel.buffers[i].input != kNone) {
        value = behind_views(node.input(kernel.buffers[i].input));
      }
      if (!value || value.constant() || parameters_.contains(value)) sum += tiling.usage.bytes[i];
    }
    return sum;
  }

  std::unordered_set<Value> parameters_;
};

// The cores take their turns on one thread, so one UB and one L1 serve them all.
class SimulatedRun : public RunContext {
public:
  explicit SimulatedRun(const Simulation& simulation)
      : simulation_(simulation),
        ub_(Type{DType::UInt8, {simulation.chip.ub_bytes}}),
        l1_(Type{DType::UInt8, {simulation.chip.l1_bytes}}) {}

  void run(std::span<fw_tensor* const> inputs, std::span<fw_tensor* const> outputs,
           double* seconds) override {
    using Clock = std::chrono::steady_clock;
    const Graph plan = simulation_.plan;
    for (size_t i = 0; i < inputs.size(); ++i) keep(plan.input(i), Tensor(inputs[i]));
    for (const Node node : simulation_.nodes) {
      const Clock::time_point start = Clock::now();
      const std::vector<Tensor> operands = take(node.inputs());
      const std::vector<Tensor> results =
          node.body() ? launch(node, operands) : node.evaluate(operands);
      for (size_t i = 0; i < results.size(); ++i) keep(node.output(i), results[i]);
      if (seconds != nullptr && node.body())
        *seconds++ = std::chrono::duration<double>(Clock::now() - start).count();
    }
    copy_to_host(take(plan.outputs()), outputs);
  }

private:
  struct Allocation {
    Tensor tensor;
    size_t uses_left = 0;
  };

  std::vector<Tensor> launch(Node node, const std::vector<Tensor>& operands) const {
    const auto& [kernel, tiling] = simulation_.launches.at(node);
    if (tiling.on_ai_cpu) return node.evaluate(operands);
    Memory memory{{}, {}, ub_.data<std::byte>(), l1_.data<std::byte>()};
    for (const Buffer& buffer : kernel.buffers)
      memory.buffers.push_back(buffer.constant ? buffer.constant : operands[buffer.input]);
    for (const Value result : node.outputs()) memory.outputs.emplace_back(result.type());
    Core core(kernel, simulation_.chip, &memory);
    // The report comes from a walk without data, and must be what really moved.
    if (run_grid(core, tiling.grid).bytes != tiling.usage.bytes)
      throw Error(ErrorKind::Internal, "the simulated transfers differ from those reported");
    return memory.outputs;
  }

  // All are read before any is written, since an output may be an input's memory.
  static void copy_to_host(std::vector<Tensor> results, std::span<fw_tensor* const> outputs) {
    const auto copy = [](const Tensor& from, void* to) {
      if (from.bytes() > 0) std::memcpy(to, from.data(), from.bytes());
    };
    std::unordered_set<const void*> targets;
    for (const fw_tensor* output : outputs) targets.insert(fw_tensor_data(output));
    for (Tensor& result : results) {
      if (!targets.contains(result.data())) continue;
      const Tensor shared = std::exchange(result, Tensor(result.type()));
      copy(shared, result.data());
    }
    for (size_t i = 0; i < outputs.size(); ++i) copy(results[i], fw_tensor_data(outputs[i]));
  }

  void keep(Value value, const Tensor& tensor) {
    if (value.use_count() > 0) global_[value] = {tensor, value.use_count()};
  }

  std::vector<Tensor> take(const Values& values) {
    std::vector<Tensor> tensors;
    for (const Value value : values) {
      const auto found = global_.find(value);
      tensors.push_back(found->second.tensor);
      if (--found->second.uses_left == 0) global_.erase(found);
    }
    return tensors;
  }

  const Simulation& simulation_;
  Tensor ub_;
  Tensor l1_;
  std::unordered_map<Value, Allocation> global_;
};

std::unique_ptr<RunContext> Simulation::new_context() const {
  return std::make_unique<SimulatedRun>(*this);
}

}  // namespace

std::unique_ptr<Executable> compile_plan(Graph plan, const Chip& chip) {
  return std::make_unique<Simulation>(plan, chip);
}

}  // namespace fusewright::ascend
