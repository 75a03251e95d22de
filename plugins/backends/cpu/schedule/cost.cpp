#include "schedule/cost.hpp"

#include <algorithm>
#include <map>

namespace fusewright::cpu {

namespace {

const char* schedule_name(const TaskLoop& group) {
  const auto count = [&](const auto& is) { return std::ranges::count_if(group.stages, is); };
  const auto having = [&](Statement::Kind kind) {
    return count([kind](const ScheduledStage& stage) { return stage.has(kind); }) > 0;
  };
  const auto products =
      count([](const ScheduledStage& stage) { return stage.product() != nullptr; });
  if (products > 0) return products > 1 ? "stitched matmuls" : "matmul";
  if (group.stages[0].attention()) return "attention";
  if (group.stages[0].sort()) return "sort";
  if (group.stages[0].split_var != none) return "merge";
  if (having(Statement::Kind::Update)) return "scatter";
  if (having(Statement::Kind::Scan)) return "scan";
  if (group.stages.size() > 1 && !group.is_joined) return "stitched rows";
  if (having(Statement::Kind::SplitReduce)) return "partial sums";
  if (having(Statement::Kind::Reduce)) return "reduction";
  return group.stages[0].transposed_var != none ? "tiled transpose" : "pointwise";
}

// Such as " (int8 x int4 by vpdpbusd)".
std::string methods_of(const TaskLoop& group) {
  std::set<std::string> methods;
  std::string joined;
  for (const ScheduledStage& stage : group.stages) {
    if (stage.product() && methods.insert(stage.blocks.method).second)
      joined += text(joined.empty() ? " (" : "; ", stage.blocks.method);
  }
  return joined.empty() ? joined : joined + ')';
}

}  // namespace

Cost estimate(const Kernel& kernel, const Hardware& hardware) {
  Cost cost{.seconds = launch_seconds};
  // A little work for one core, before or after the rest, is no barrier in the middle.
  std::map<int, bool> parallel_phases;
  for (const TaskLoop& group : kernel.groups) {
    double cycles = 0;
    bool only_merges = true;
    for (const ScheduledStage& stage : group.stages) {
      cycles += stage.cycles + 10.0 * group.tasks().hint();
      cost.flops += flops(stage);
      cost.accumulates |= stage.has(Statement::Kind::SplitReduce);
      only_merges &= stage.split_var != none;
    }
    const int64_t bytes = traffic(stages_of(std::span(&group, 1)), kernel.buffers);
    const int64_t chunks = group.spare_work.hint() < 0 ? 1 : group.chunks.hint();
    const double busiest = static_cast<double>(ceil_div(chunks, hardware.cores)) / chunks;
    cost.bytes += bytes;
    cost.seconds += cycles * busiest / cycles_per_second + bytes / bytes_per_second;
    if (!only_merges) parallel_phases[group.phase] |= chunks > 1;
  }
  const auto is_parallel = [](const auto& phase) { return phase.second; };
  const auto parallel = std::ranges::count_if(parallel_phases, is_parallel);
  cost.barrier = parallel > 1;
  if (parallel > 0) cost.seconds += barrier_seconds * (parallel_phases.size() - 1);
  return cost;
}

std::string schedule_name(const Kernel& kernel) {
  std::vector<std::string> names;
  std::string joined;
  for (const TaskLoop& group : kernel.groups) {
    const std::string name = schedule_name(group) + methods_of(group);
    if (std::ranges::count(names, name) > 0) continue;
    names.emplace_back(name);
    joined += text(joined.empty() ? "" : ", ", name);
  }
  return joined.empty() ? "empty" : joined;
}

}  // namespace fusewright::cpu
