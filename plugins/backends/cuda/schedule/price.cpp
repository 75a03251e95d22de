#include "schedule/price.hpp"

#include <algorithm>

#include "schedule/access.hpp"

namespace fusewright::cuda {
namespace {

// Memory moves in sectors of this size, however little of one is wanted.
constexpr int64_t sector_bytes = 32;

double instructions(const Stage& stage) {
  const auto iterations = static_cast<double>(stage.iterations().hint());
  if (stage.sort()) return iterations * 500;
  const bool can_hoist = !stage.product() && !stage.loops.empty();
  double each = static_cast<double>(stage.statements.size());
  for (const ExprId id : stage.live.exprs) {
    const Expr& expr = stage.body[id];
    if (can_hoist && expr.vars == 0) continue;
    each += expr.kind == Expr::Kind::Apply ? lowering::operation_cost(expr.op, expr.dtype) : 1;
  }
  return iterations * each;
}

// The bytes that are fetched in vain where neighbouring threads are not neighbours in memory.
double wasted_bytes(const Stage& stage, const FusedLoop& neighbours,
                    const std::vector<Buffer>& buffers) {
  if (neighbours.vars.empty()) return 0;
  double wasted = 0;
  Stage::each_access(stage, [&](BufferId id, const AffineExpr& offset) {
    const Buffer& buffer = buffers[id];
    if (buffer.kind == Buffer::Kind::OnChip) return;
    const int64_t stride = std::abs(offset.scale_of(neighbours.vars.back()).hint());
    if (stride <= 1) return;
    const int64_t bytes = bytes_of(buffer.dtype);
    // The caches win back about half.
    wasted += 0.5 * static_cast<double>(std::min(stride, sector_bytes / bytes) - 1) * bytes *
              std::min(stage.iterations().hint(), buffer.elements.hint());
  });
  return wasted;
}

double hinted_multiply_adds(const Stage& stage) {
  return static_cast<double>(stage.iterations().hint()) *
         extent_of(stage, stage.product()->k).hint();
}

// If one multiprocessor did all of its multiplications, and filled all of its tiles.
double product_seconds(const Stage& stage, const Mapping& mapping, const Choices& choices) {
  const double flops = 2 * hinted_multiply_adds(stage);
  const double on_tensor_cores = flops / tensor_flops_per_multiprocessor_second;
  if (const auto* gemm = std::get_if<Gemm>(&mapping.how)) {
    return is_half(gemm->left.dtype) ? on_tensor_cores / choices.library_tensor_speed_up()
                                     : flops / library_flops_per_multiprocessor_second;
  }
  const auto* tiles = std::get_if<TensorProduct>(&mapping.how);
  if (tiles == nullptr) return flops / plain_flops_per_multiprocessor_second;
  double filling = 0;
  for (const auto& [own, other] :
       {std::pair(&tiles->slow, &tiles->fast), {&tiles->fast, &tiles->slow}}) {
    const double each = own->load != none ? 8 : 8.0 + 4.0 * own->lanes;
    filling += hinted_multiply_adds(stage) / other->size / own->lanes * each;
  }
  return on_tensor_cores * bytes_of(tiles->dtype) / 2 +
         filling / instructions_per_multiprocessor_second;
}

double attention_seconds(const Stage& stage, const FusedAttention& how) {
  const lowering::Attention& form = *stage.attention();
  const double scores = static_cast<double>(how.heads.steps.hint()) *
                        stage.extent(form.key).hint() *
                        lowering::round_up(stage.extent(form.m).hint(), how.tile_rows);
  const double flops = 2 * scores * (how.tile_depth + how.tile_width);
  return scores * 16 / instructions_per_multiprocessor_second +
         flops / (how.uses_tensor_cores ? tensor_flops_per_multiprocessor_second
                                        : instructions_per_multiprocessor_second);
}

struct Time {
  double busy = 0;     // If the whole device shares the work.
  double longest = 0;  // Of one block, however idle the rest is.
};

Time time_of(const Plan& plan, size_t position, int64_t bytes, const Choices& choices) {
  const lowering::ParallelLoop& group = plan.groups[position];
  const Mapping& mapping = plan.mappings[position];
  const auto* teams = std::get_if<RowMapping>(&mapping.how);
  auto moved = static_cast<double>(bytes);
  double work = 0;
  double steps = 0;
  for (size_t i = 0; i < group.stages.size(); ++i) {
    work += instructions(group.stages[i]);
    if (teams == nullptr) continue;
    const Nest& nest = teams->nests[i];
    steps += static_cast<double>(
                 ceil_div(nest.thread_loop.steps.hint(), teams->threads_per_row * teams->parts)) *
             nest.in_order.steps.hint();
    moved +=
        wasted_bytes(group.stages[i], teams->is_across ? nest.row : nest.thread_loop, plan.buffers);
  }
  const auto multiprocessors = static_cast<double>(choices.limits.multiprocessors);
  double computing = work / instructions_per_multiprocessor_second;
  if (group.stages[0].product()) computing += product_seconds(group.stages[0], mapping, choices);
  if (const auto* attention = std::get_if<FusedAttention>(&mapping.how))
    computing += attention_seconds(group.stages[0], *attention);
  if (std::holds_alternative<Gemm>(mapping.how))
    return {computing / multiprocessors + moved / bytes_per_second};
  return {computing / multiprocessors + moved / bytes_per_second,
          computing / std::max<double>(mapping.tasks.hint(), 1) + steps * step_seconds};
}

}  // namespace

lowering::Cost estimate(const Plan& plan, const Choices& choices) {
  lowering::Cost cost{.barrier = plan.has_barrier};
  for (const Launch& launch : plan.launches) {
    std::map<int, Time> phases;
    for (size_t i = launch.first_group; i < launch.end_group; ++i) {
      const lowering::ParallelLoop& group = plan.groups[i];
      const int64_t bytes =
          lowering::traffic(lowering::stages_of(std::span(&group, 1)), plan.buffers);
      const Time time = time_of(plan, i, bytes, choices);
      Time& phase = phases[group.phase];
      phase = {phase.busy + time.busy, std::max(phase.longest, time.longest)};
      cost.bytes += bytes;
      for (const Stage& stage : group.stages) {
        cost.flops += lowering::flops(stage);
        cost.accumulates |= stage.has(Statement::Kind::SplitReduce);
      }
    }
    cost.seconds += launch_seconds + barrier_seconds * static_cast<double>(phases.size() - 1);
    for (const auto& [phase, time] : phases) cost.seconds += std::max(time.busy, time.longest);
  }
  cost.seconds = std::max(cost.seconds, launch_seconds);
  return cost;
}

}  // namespace fusewright::cuda
