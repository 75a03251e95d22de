#include "schedule/tiling.hpp"

#include <algorithm>
#include <bit>
#include <map>

#include "lowering/memory/memory_plan.hpp"
#include "lowering/transform/coalesce.hpp"
#include "schedule/attention.hpp"
#include "schedule/jam.hpp"
#include "schedule/vectorise.hpp"

namespace fusewright::cpu {
namespace {

// It leaves room for the sum over a group.
constexpr int64_t vast_work = int64_t{1} << 56;

int64_t power_of_two_below(int64_t limit) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(limit, 1))));
}

// Operations on elements, roughly, before any schedule is chosen.
Extent rough_work(const Stage& stage, const Hardware& hardware) {
  // Only the search for the elements to keep gains from vectors.
  if (const Sort* sort = stage.sort()) {
    return stage.iterations() * 10 +
           sort->outer * sort->kept * sort->inner * (30 * hardware.vector_bytes / 4);
  }
  const bool can_hoist = !stage.product() && !stage.loops.empty();
  const VarSet innermost = can_hoist ? stage.body.space[stage.loops.back()].vars : ~VarSet{0};
  Extent each = 1;
  for (const ExprId id : stage.live.exprs) {
    const Expr& expr = stage.body[id];
    if ((expr.vars & innermost) == 0) continue;
    each += expr.kind == Expr::Kind::Apply ? operation_cost(expr.op, expr.dtype) : 1;
  }
  if (stage.product()) each += stage.body.space.iterations(stage.product()->k);
  Extent iterations = stage.iterations();
  if (const Product* product = stage.product())
    iterations +=
        exact_quotient(iterations, stage.extent(product->m)).value_or(0) * rows_for_fetching;
  const bool is_vast =
      static_cast<double>(iterations.hint()) * static_cast<double>(each.hint()) > vast_work;
  return is_vast ? vast_work : iterations * each;
}

int64_t in_elements(double vector_instructions, const Hardware& hardware) {
  return static_cast<int64_t>(vector_instructions) * hardware.vector_bytes / 4;
}

bool should_split(const Extents& shape, const Ints& axes, Extent all_results, int64_t cores) {
  const Extent elements = product_of(shape);
  const int64_t results = typical(all_results);
  const bool are_few = !is_symbolic(all_results) && results < 4 * cores && results % cores != 0;
  if (elements.hint() < min_split_elements || elements.hint() / all_results.hint() < 32 * cores) {
    if (are_few && results < cores && elements.hint() < max_unsplit_elements)
      holds(elements < max_unsplit_elements);
    return false;
  }
  if (are_few) return true;
  const auto first = std::ranges::find_if(axes, [&](int64_t axis) { return shape[axis] != 1; });
  const Extent leading = product_of(std::span(shape).first(*first));
  Extent trailing = 1;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (!std::ranges::binary_search(axes, axis)) break;
    trailing *= shape[axis];
  }
  // Columns are read in the order in which they lie, rather than one by one.
  return typical(trailing) < 16 && leading.hint() < 4 * cores;
}

int64_t clamped(int64_t tile, Extent run) { return std::min(tile, run.number().value_or(tile)); }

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
    if (group.stages[0].attention()) {
      block_attention(group, kernel_.buffers, hardware_);
      return plan_scratch(group);
    }
    Extent work = 0;
    for (ScheduledStage& stage : group.stages) {
      if (stage.split_var != none)
        stage.body.space[stage.split_var].extent = chunks_.at(stage.reads()[0]);
      work += rough_work(stage, hardware_);
    }
    // Symbolic work is always cut into tasks, and each run decides whether to share them out.
    const Extent spare_work = work - in_elements(min_parallel_work, hardware_);
    const bool is_parallel = is_symbolic(work) || spare_work.hint() >= 0;
    if (is_symbolic(work)) group.spare_work = spare_work;
    ScheduledStage& first = group.stages[0];
    if (first.sort()) {
      group.rows = group.inner_extent = first.sort()->outer * first.sort()->inner;
      first.cycles = static_cast<double>(work.hint()) * 4 / hardware_.vector_bytes;
    } else if (group.stages.size() == 1) {
      coalesce(first);
      vectorise(first, group, kernel_.buffers, hardware_);
      if (is_parallel) tile_alone(group, first);
    } else {
      tile_stitched(group, is_parallel);
    }
    if (is_parallel) group.chunks = min(group.tasks(), chunks_per_core * hardware_.cores);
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
    Extent remaining = stage.iterations();
    const int64_t wanted =
        std::min(lone_task_elements, ceil_div(typical(remaining), 2 * hardware_.cores));
    for (const AtomId var : stage.loops) {
      if (stage.is_serial(var)) continue;
      // Whole lines of a transposed operand are read by tiling across them.
      if (var == stage.transposed_var &&
          typical(stage.extent(stage.vector_var)) >= 2 * transposed_tile)
        continue;
      // A loop that is one block of a jam has nothing to share out.
      if (var == stage.jam.var && stage.extent(var) == stage.jam.copies) continue;
      stage.outer.push_back(var);
      group.inner_extent = stage.extent(var);
      group.rows *= group.inner_extent;
      if (stage.product()) continue;
      remaining = *exact_quotient(remaining, group.inner_extent);
      const int64_t rest = typical(remaining);
      if (var == stage.jam.var) {
        group.tile = jammed_tile(stage, wanted / rest, typical(group.rows), hardware_);
        break;
      }
      const bool is_blocked = var == stage.vector_var || var == stage.transposed_var;
      if (rest > wanted && !is_blocked) continue;
      group.tile =
          std::max<int64_t>(power_of_two_below(wanted / rest), is_blocked ? stage.lanes : 1);
      if (is_blocked && stage.transposed_var != none)
        group.tile = std::max(group.tile, transposed_tile);
      // Rows of an Update are all visited for each tile, so tiles are as long as can be.
      if (stage.has(Statement::Kind::Update)) {
        group.tile =
            std::max(group.tile, power_of_two_below(typical(group.inner_extent) / hardware_.cores));
      }
      group.tile = clamped(group.tile, group.inner_extent);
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
      group.inner_extent = common_factor(
          group.inner_extent, stage.outer.empty() ? 1 : stage.extent(stage.outer.back()));
      group.rows = stage.body.space.iterations(stage.outer);
      fix_outer(stage);
      longest = std::max(longest, typical(*exact_quotient(stage.iterations(), group.rows)));
      contracts |= stage.product() != nullptr;
    }
    int64_t tile = contracts ? 1 : stitched_task_elements / longest;
    for (const Stage& stage : group.stages) tile = std::max(tile, rows_for_jamming(stage));
    if (is_parallel) tile = std::min(tile, typical(group.rows) / (2 * hardware_.cores));
    group.tile = clamped(power_of_two_below(tile), group.inner_extent);
    if (!contracts && !is_symbolic(group.rows) && goes_by_channels(group.stages[0])) {
      const int64_t rows = group.rows.hint();
      const int64_t tasks = round_up(ceil_div(rows, max_rows_by_channels), hardware_.cores);
      group.tile = clamped(ceil_div(rows, tasks), group.inner_extent);
    }
    keep_local(group);
    for (ScheduledStage& stage : group.stages) vectorise(stage, group, kernel_.buffers, hardware_);
  }

  // A buffer that only this group uses needs room for just one tile of rows.
  void keep_local(TaskLoop& group) {
    std::map<BufferId, Extent> slices;
    for (const ScheduledStage& stage : group.stages) {
      for (const BufferId id : stage.reads()) {
        Buffer& buffer = kernel_.buffers[id];
        if (buffer.kind != Buffer::Kind::Global || sole_users_.at(id) != &group) continue;
        const std::optional<Extent> slice = exact_quotient(buffer.elements, group.rows);
        if (!slice ||
            typical(*slice) * bytes_of(buffer.dtype) * group.tile > hardware_.max_scratch_bytes())
          continue;
        buffer.kind = Buffer::Kind::OnChip;
        slices[id] = *slice;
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
        const Extent stride = offset.scale_of(tiled);
        const AffineExpr rest = offset - space.count(stage.outer) * stride;
        const Range range = space.range(rest);
        const bool is_one_row = surely_at_most(0, range.low) && surely_below(range.high, stride);
        const AffineExpr above =
            is_one_row ? AffineExpr() : space.divide(rest, stride * group.rows);
        offset = rest - above * (stride * (group.rows - 1));
        if (group.tile == 1) return;
        offset =
            offset + (AffineExpr::of(tiled) - AffineExpr::of(stage.tile_start)) * slices[buffer];
      });
      stage.find_live();
    }
  }

  void size_split_reductions(TaskLoop& group) {
    Extent chunks = 0;
    for (const ScheduledStage& stage : group.stages) {
      for (const Statement& statement : stage.statements) {
        if (statement.kind != Statement::Kind::SplitReduce) continue;
        const Extent results = stage.body.space.range(statement.offset).high + 1;
        const bool in_registers =
            stage.vector_var != none && statement.offset.scale_of(stage.vector_var) == 0;
        const int64_t lanes = in_registers ? stage.lanes : 1;
        const Extent terms =
            exact_quotient(stage.iterations(), results).value_or(stage.iterations());
        const int64_t few = (typical(results) > 64 ? 4 : chunks_per_core) * hardware_.cores;
        chunks = max(max(chunks, few),
                     round_up(floor_div(terms, lanes * max_partial_terms), hardware_.cores));
      }
    }
    if (chunks == 0) return;
    group.chunks = min(chunks, group.tasks());
    for (const ScheduledStage& stage : group.stages) {
      for (const Statement& statement : stage.statements) {
        if (statement.kind != Statement::Kind::SplitReduce) continue;
        kernel_.buffers[statement.buffer].elements = group.chunks * statement.copy_stride;
        chunks_[statement.buffer] = group.chunks;
      }
    }
  }

  // Buffers of fixed sizes come first. A symbolic one takes the place of a dead one of its size.
  void plan_scratch(TaskLoop& group) {
    std::map<BufferId, Lifetime> lifetimes;
    for (int step = 0; step < std::ssize(group.stages); ++step) {
      for (const BufferId id : group.stages[step].buffers()) {
        const Buffer& buffer = kernel_.buffers[id];
        if (buffer.kind != Buffer::Kind::OnChip) continue;
        lifetimes.emplace(id, Lifetime{buffer.bytes(), step, step}).first->second.last = step;
      }
    }
    std::vector<Lifetime> fixed;
    for (const auto& [id, lifetime] : lifetimes) {
      if (!is_symbolic(lifetime.bytes))
        fixed.push_back({lifetime.bytes.hint(), lifetime.first, lifetime.last});
    }
    Ints offsets(fixed.size());
    group.scratch_bytes = MemoryPlan(fixed, cache_line).lay_out({}, offsets);
    auto offset = offsets.begin();
    std::vector<std::pair<Extent, Lifetime>> places;
    for (const auto& [id, lifetime] : lifetimes) {
      if (!is_symbolic(lifetime.bytes)) {
        kernel_.scratch_offsets[id] = *offset++;
        continue;
      }
      const auto is_free = [&wanted = lifetime](const auto& place) {
        return place.second.bytes == wanted.bytes && place.second.last < wanted.first;
      };
      auto place = std::ranges::find_if(places, is_free);
      if (place == places.end()) {
        place = places.emplace(places.end(), group.scratch_bytes, lifetime);
        group.scratch_bytes += round_up(lifetime.bytes, cache_line);
      }
      place->second = lifetime;
      kernel_.scratch_offsets[id] = place->first;
    }
  }

  Kernel& kernel_;
  const Hardware& hardware_;
  // Null for a buffer that several groups use.
  std::map<BufferId, const TaskLoop*> sole_users_;
  std::map<BufferId, Extent> chunks_;
};

}  // namespace

void tile_groups(Kernel& kernel, const Hardware& hardware) {
  Tiler tiler(kernel, hardware);
  for (TaskLoop& group : kernel.groups) tiler.tile(group);
}

StitchRule stitch_rule(const Hardware& hardware) {
  return [&hardware](const std::vector<const Stage*>& stages) {
    Extent work = 0;
    for (const Stage* stage : stages) work += rough_work(*stage, hardware);
    const bool is_small =
        !is_symbolic(work) && work.hint() < in_elements(min_parallel_work, hardware);
    return [&hardware, is_small, work = work.hint()](Extent rows) {
      const int64_t now = rows.hint();
      if (is_small || (is_symbolic(rows) && work / now < in_elements(max_light_row_work, hardware)))
        return true;
      return now > 1 && 4 * now >= 3 * round_up(now, hardware.cores);
    };
  };
}

std::optional<SplitReduction> split_for_cores(const Extents& shape, const Ints& axes, DType running,
                                              const Hardware& hardware) {
  Extents kept = shape;
  for (const int64_t axis : axes) kept[axis] = 1;
  const Extent results = product_of(kept);
  if (!should_split(shape, axes, results, hardware.cores)) return std::nullopt;
  // The copies of different chunks keep to different cache lines.
  return SplitReduction{2 * hardware.cores, round_up(results, cache_line / bytes_of(running))};
}

}  // namespace fusewright::cpu
