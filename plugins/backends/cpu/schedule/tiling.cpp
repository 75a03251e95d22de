#include "schedule/tiling.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "lowering/memory/memory_plan.hpp"
#include "lowering/transform/coalesce.hpp"
#include "schedule/vectorise.hpp"

namespace fusewright::cpu {
namespace {

int64_t power_of_two_below(int64_t limit) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(limit, 1))));
}

// Vector instructions, roughly, before any schedule is chosen.
double rough_work(const Stage& stage, const Hardware& hardware) {
  const auto iterations = static_cast<double>(stage.iterations());
  if (stage.sort()) return iterations * 50;
  const bool can_hoist = !stage.product() && !stage.loops.empty();
  const VarSet innermost = can_hoist ? stage.body.space[stage.loops.back()].vars : ~VarSet{0};
  double instructions = 0;
  for (const ExprId id : stage.live.exprs) {
    const Expr& expr = stage.body[id];
    if ((expr.vars & innermost) == 0) continue;
    instructions += expr.kind == Expr::Kind::Apply ? operation_cost(expr.op, expr.dtype) : 1;
  }
  if (stage.product())
    instructions += static_cast<double>(stage.body.space.iterations(stage.product()->k));
  return iterations * (instructions + 1) * 4 / hardware.vector_bytes;
}

bool should_split(const Shape& shape, const Ints& axes, int64_t results, int64_t cores) {
  const int64_t elements = element_count(shape);
  if (elements < min_split_elements || elements / results < 32 * cores) return false;
  if (results < 4 * cores && results % cores != 0) return true;
  const auto first = std::ranges::find_if(axes, [&](int64_t axis) { return shape[axis] > 1; });
  const int64_t leading = element_count(std::span(shape).first(*first));
  int64_t trailing = 1;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (!std::ranges::binary_search(axes, axis)) break;
    trailing *= shape[axis];
  }
  // Columns are read in the order in which they lie, rather than one by one.
  return trailing < 16 && leading < 4 * cores;
}

class Tiler {
public:
  Tiler(Kernel& kernel, const Hardware& hardware) : kernel_(kernel), hardware_(hardware) {
    for (const TaskLoop& group : kernel.groups) {
      for (const ScheduledStage& stage : group.stages) {
        for (const BufferId buffer : stage.reads()) note_use(buffer, group);
        for (const BufferId buffer : stage.writes()) note_use(buffer, group);
      }
    }
  }

  void tile(TaskLoop& group) {
    double work = 0;
    for (ScheduledStage& stage : group.stages) {
      if (stage.split_var != none)
        stage.body.space[stage.split_var].extent = chunks_.at(stage.reads()[0]);
      work += rough_work(stage, hardware_);
    }
    const bool is_parallel = work >= min_parallel_work;
    ScheduledStage& first = group.stages[0];
    if (first.sort()) {
      group.rows = group.inner_extent = first.sort()->outer * first.sort()->inner;
      first.cycles = work;
    } else if (group.stages.size() == 1) {
      coalesce(first);
      vectorise(first, group, kernel_.buffers, hardware_);
      if (is_parallel) tile_alone(group, first);
    } else {
      tile_stitched(group, is_parallel);
    }
    if (is_parallel) group.chunks = std::min(group.tasks(), chunks_per_core * hardware_.cores);
    size_split_reductions(group);
    plan_scratch(group);
  }

private:
  void note_use(BufferId buffer, const TaskLoop& group) {
    const auto [known, is_new] = sole_users_.emplace(buffer, &group);
    if (known->second != &group) known->second = nullptr;
  }

  static void fix_outer(ScheduledStage& stage) {
    for (size_t i = 0; i + 1 < stage.outer.size(); ++i) std::erase(stage.loops, stage.outer[i]);
  }

  // Takes parallel loops from the outside in, until the rest is the right amount for a task.
  void tile_alone(TaskLoop& group, ScheduledStage& stage) const {
    int64_t rest = stage.iterations();
    const int64_t wanted = std::min(lone_task_elements, ceil_div(rest, 2 * hardware_.cores));
    for (const AtomId var : stage.loops) {
      if (stage.is_serial(var)) continue;
      // Whole lines of a transposed operand are read by tiling across them.
      if (var == stage.transposed_var && stage.extent(stage.vector_var) >= 2 * transposed_tile)
        continue;
      stage.outer.push_back(var);
      group.inner_extent = stage.extent(var);
      group.rows *= group.inner_extent;
      if (stage.product()) continue;
      rest /= group.inner_extent;
      const bool is_blocked = var == stage.vector_var || var == stage.transposed_var;
      if (rest > wanted && !is_blocked) continue;
      group.tile =
          std::max<int64_t>(power_of_two_below(wanted / rest), is_blocked ? stage.lanes : 1);
      if (is_blocked && stage.transposed_var != none)
        group.tile = std::max(group.tile, transposed_tile);
      // Rows of an Update are all visited for each tile, so tiles are as long as can be.
      if (stage.has(Statement::Kind::Update)) {
        group.tile = std::max(group.tile, power_of_two_below(group.inner_extent / hardware_.cores));
      }
      group.tile = std::min(group.tile, group.inner_extent);
      break;
    }
    fix_outer(stage);
  }

  void tile_stitched(TaskLoop& group, bool is_parallel) {
    int64_t longest = 1;
    bool contracts = false;
    group.inner_extent = 0;
    for (ScheduledStage& stage : group.stages) {
      coalesce(stage);
      group.inner_extent =
          std::gcd(group.inner_extent, stage.outer.empty() ? 1 : stage.extent(stage.outer.back()));
      group.rows = stage.body.space.iterations(stage.outer);
      fix_outer(stage);
      longest = std::max(longest, stage.iterations() / group.rows);
      contracts |= stage.product() != nullptr;
    }
    int64_t tile = contracts ? 1 : stitched_task_elements / longest;
    if (is_parallel) tile = std::min(tile, group.rows / (2 * hardware_.cores));
    group.tile = std::min(power_of_two_below(tile), group.inner_extent);
    keep_local(group);
    for (ScheduledStage& stage : group.stages) vectorise(stage, group, kernel_.buffers, hardware_);
  }

  // A buffer that only this group uses needs room for just one tile of rows.
  void keep_local(TaskLoop& group) {
    std::map<BufferId, int64_t> slices;
    for (const ScheduledStage& stage : group.stages) {
      for (const BufferId id : stage.reads()) {
        Buffer& buffer = kernel_.buffers[id];
        if (buffer.kind != Buffer::Kind::Global || sole_users_.at(id) != &group ||
            buffer.elements % group.rows != 0 ||
            buffer.bytes() / group.rows * group.tile > hardware_.max_scratch_bytes()) {
          continue;
        }
        buffer.kind = Buffer::Kind::OnChip;
        slices[id] = buffer.elements / group.rows;
        buffer.elements = slices[id] * group.tile;
      }
    }
    for (ScheduledStage& stage : group.stages) {
      if (stage.outer.empty()) continue;
      IndexSpace& space = stage.body.space;
      const AtomId tiled = stage.outer.back();
      stage.tile_start = space.add_var(stage.extent(tiled));
      ScheduledStage::each_access(stage, [&](BufferId buffer, AffineExpr& offset) {
        if (!slices.contains(buffer)) return;
        const int64_t stride = offset.scale_of(tiled);
        const AffineExpr rest = offset - space.count(stage.outer) * stride;
        const AffineExpr above = space.divide(rest, stride * group.rows);
        offset = rest - above * (stride * (group.rows - 1));
        if (group.tile == 1) return;
        offset =
            offset + (AffineExpr::of(tiled) - AffineExpr::of(stage.tile_start)) * slices[buffer];
      });
      stage.find_live();
    }
  }

  void size_split_reductions(TaskLoop& group) {
    int64_t chunks = 0;
    for (const ScheduledStage& stage : group.stages) {
      for (const Statement& statement : stage.statements) {
        if (statement.kind != Statement::Kind::SplitReduce) continue;
        const int64_t results = stage.body.space.range(statement.offset).high + 1;
        const bool in_registers =
            stage.vector_var != none && statement.offset.scale_of(stage.vector_var) == 0;
        const int64_t terms = stage.iterations() / results / (in_registers ? stage.lanes : 1);
        const int64_t few = (results > 64 ? 4 : chunks_per_core) * hardware_.cores;
        chunks = std::max({chunks, few, round_up(terms / max_partial_terms, hardware_.cores)});
      }
    }
    if (chunks == 0) return;
    group.chunks = std::min(chunks, group.tasks());
    for (const ScheduledStage& stage : group.stages) {
      for (const Statement& statement : stage.statements) {
        if (statement.kind != Statement::Kind::SplitReduce) continue;
        kernel_.buffers[statement.buffer].elements = group.chunks * statement.copy_stride;
        chunks_[statement.buffer] = group.chunks;
      }
    }
  }

  void plan_scratch(const TaskLoop& group) {
    std::map<BufferId, Lifetime> lifetimes;
    for (int step = 0; step < std::ssize(group.stages); ++step) {
      for (const BufferId id : group.stages[step].buffers()) {
        const Buffer& buffer = kernel_.buffers[id];
        if (buffer.kind != Buffer::Kind::OnChip) continue;
        lifetimes.emplace(id, Lifetime{buffer.bytes(), step, step}).first->second.last = step;
      }
    }
    std::vector<Lifetime> list;
    list.reserve(lifetimes.size());
    for (const auto& [id, lifetime] : lifetimes) list.push_back(lifetime);
    const MemoryPlan plan = plan_memory(list, cache_line);
    auto offset = plan.offsets.begin();
    for (const auto& [id, lifetime] : lifetimes) kernel_.scratch_offsets[id] = *offset++;
    kernel_.scratch_bytes = std::max(kernel_.scratch_bytes, plan.bytes);
  }

  Kernel& kernel_;
  const Hardware& hardware_;
  // Null for a buffer that several groups use.
  std::map<BufferId, const TaskLoop*> sole_users_;
  std::map<BufferId, int64_t> chunks_;
};

}  // namespace

void tile_groups(Kernel& kernel, const Hardware& hardware) {
  Tiler tiler(kernel, hardware);
  for (TaskLoop& group : kernel.groups) tiler.tile(group);
}

StitchRule stitch_rule(const Hardware& hardware) {
  return [&hardware](const std::vector<const Stage*>& stages) {
    double work = 0;
    for (const Stage* stage : stages) work += rough_work(*stage, hardware);
    return [work, cores = hardware.cores](int64_t rows) {
      return work < min_parallel_work || (rows > 1 && 4 * rows >= 3 * round_up(rows, cores));
    };
  };
}

std::optional<SplitReduction> split_for_cores(const Shape& shape, const Ints& axes, DType running,
                                              const Hardware& hardware) {
  Shape kept = shape;
  for (const int64_t axis : axes) kept[axis] = 1;
  const int64_t results = element_count(kept);
  if (!should_split(shape, axes, results, hardware.cores)) return std::nullopt;
  // The copies of different chunks keep to different cache lines.
  return SplitReduction{2 * hardware.cores, round_up(results, cache_line / bytes_of(running))};
}

}  // namespace fusewright::cpu
