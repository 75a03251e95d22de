#include "lowering/cost.hpp"

#include <algorithm>
#include <map>

namespace fusewright::lowering {

// Each buffer counts once for a group, and only as far as the group's accesses can cover it.
int64_t traffic(const Group& group, const std::vector<Buffer>& buffers) {
  std::map<BufferId, double> touched;
  for (const Stage& stage : group.stages) {
    const auto iterations = static_cast<double>(stage.iterations());
    if (stage.sorting) {
      for (const BufferId buffer : stage.writes()) touched[buffer] += iterations;
      touched[stage.sorting->keys] += iterations;
    }
    Stage::each_access(stage, [&](BufferId buffer, const Index& offset) {
      double distinct = 1;
      for (const Term& term : offset.terms)
        distinct *= static_cast<double>(stage.extent(term.atom));
      touched[buffer] += stage.contraction ? distinct : std::min(distinct, iterations);
    });
  }
  double bytes = 0;
  for (const auto& [id, elements] : touched) {
    const Buffer& buffer = buffers[id];
    if (buffer.kind == Buffer::Kind::Local) continue;
    bytes += std::min<double>(elements, buffer.elements) * bytes_of(buffer.dtype);
  }
  return static_cast<int64_t>(std::min(bytes, 1e17));
}

double flops(const Stage& stage) {
  double each = 0;
  for (const ExprId id : stage.live.exprs) {
    const Expr& expr = stage.body[id];
    if (expr.kind == Expr::Kind::MultiplyAdd) each += 2;
    if (expr.kind == Expr::Kind::Apply && is_float(expr.dtype)) each += 1;
  }
  if (stage.contraction) {
    const IndexSpace& space = stage.body.space;
    each += 2.0 * (space.range(space.count(stage.contraction->depth)).high + 1);
  }
  return each * stage.iterations();
}

namespace {

const char* schedule_name(const Group& group) {
  const auto count = [&](const auto& is) { return std::ranges::count_if(group.stages, is); };
  const auto having = [&](Statement::Kind kind) {
    return count([kind](const Stage& stage) { return stage.has(kind); }) > 0;
  };
  const auto products = count([](const Stage& stage) { return stage.contraction.has_value(); });
  if (products > 0) return products > 1 ? "stitched matmuls" : "matmul";
  if (group.stages[0].sorting) return "sort";
  if (group.stages[0].part_var != none) return "merge";
  if (having(Statement::Kind::Update)) return "scatter";
  if (having(Statement::Kind::Scan)) return "scan";
  if (group.stages.size() > 1) return "stitched rows";
  if (having(Statement::Kind::Partial)) return "partial sums";
  if (having(Statement::Kind::Reduce)) return "reduction";
  return group.stages[0].transposed_var != none ? "tiled transpose" : "pointwise";
}

}  // namespace

Cost estimate(const Kernel& kernel, const Hardware& hardware, const Speeds& speeds) {
  Cost cost{.seconds = speeds.launch_seconds};
  // A little work for one core, before or after the rest, is no barrier in the middle.
  std::map<int, bool> parallel_phases;
  for (const Group& group : kernel.groups) {
    double cycles = 0;
    bool only_merges = true;
    for (const Stage& stage : group.stages) {
      cycles += stage.cycles + 10.0 * group.tasks();
      cost.flops += flops(stage);
      cost.accumulates |= stage.has(Statement::Kind::Partial);
      only_merges &= stage.part_var != none;
    }
    const int64_t bytes = traffic(group, kernel.buffers);
    const double busiest = static_cast<double>(ceil_div(group.parts, hardware.cores)) / group.parts;
    cost.bytes += bytes;
    cost.seconds += cycles * busiest / speeds.cycles_per_second + bytes / speeds.bytes_per_second;
    if (!only_merges) parallel_phases[group.phase] |= group.parts > 1;
  }
  const auto is_parallel = [](const auto& phase) { return phase.second; };
  const auto parallel = std::ranges::count_if(parallel_phases, is_parallel);
  cost.barrier = parallel > 1;
  if (parallel > 0) cost.seconds += speeds.barrier_seconds * (parallel_phases.size() - 1);
  return cost;
}

std::string schedule_name(const Kernel& kernel) {
  std::vector<std::string_view> names;
  std::string joined;
  for (const Group& group : kernel.groups) {
    const char* name = schedule_name(group);
    if (std::ranges::count(names, name) > 0) continue;
    names.emplace_back(name);
    joined += text(joined.empty() ? "" : ", ", name);
  }
  return joined.empty() ? "empty" : joined;
}

}  // namespace fusewright::lowering
