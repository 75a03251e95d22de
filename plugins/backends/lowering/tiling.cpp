#include "lowering/tiling.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "lowering/grouping.hpp"
#include "lowering/legs.hpp"
#include "lowering/loops.hpp"
#include "lowering/memory_hints.hpp"
#include "lowering/memory_plan.hpp"

namespace fusewright::lowering {
namespace {

// Elements in a task of one stage, and in one of several stages, which must stay in the L1 cache.
constexpr int64_t lone_task_elements = 4096;
constexpr int64_t stitched_task_elements = 1024;
constexpr int64_t transposed_tile = 128;
constexpr int64_t parts_per_core = 16;
// Rounding errors grow with the terms that one accumulator takes.
constexpr int64_t max_partial_terms = 1024;

int64_t power_of_two_below(int64_t limit) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(limit, 1))));
}

class Tiler {
public:
  Tiler(Kernel& kernel, const Hardware& hardware) : kernel_(kernel), hardware_(hardware) {
    for (const Group& group : kernel.groups) {
      for (const Stage& stage : group.stages) {
        for (const BufferId buffer : stage.reads()) note_use(buffer, group);
        for (const BufferId buffer : stage.writes()) note_use(buffer, group);
      }
    }
  }

  void tile(Group& group) {
    double work = 0;
    for (Stage& stage : group.stages) {
      if (stage.part_var != none)
        stage.body.space[stage.part_var].extent = parts_.at(stage.reads()[0]);
      work += rough_work(stage, hardware_);
    }
    const bool is_parallel = work >= min_parallel_work;
    Stage& first = group.stages[0];
    if (first.sorting) {
      group.rows = group.run = first.sorting->outer * first.sorting->inner;
      first.cycles = work;
    } else if (group.stages.size() == 1) {
      coalesce(first);
      vectorise(first, group, kernel_.buffers, hardware_);
      if (is_parallel) tile_alone(group, first);
    } else {
      tile_stitched(group, is_parallel);
    }
    if (is_parallel) group.parts = std::min(group.tasks(), parts_per_core * hardware_.cores);
    size_partial_results(group);
    plan_scratch(group);
  }

private:
  void note_use(BufferId buffer, const Group& group) {
    const auto [known, is_new] = sole_users_.emplace(buffer, &group);
    if (known->second != &group) known->second = nullptr;
  }

  static void fix_outer(Stage& stage) {
    for (size_t i = 0; i + 1 < stage.outer.size(); ++i) std::erase(stage.loops, stage.outer[i]);
  }

  // Takes parallel loops from the outside in, until the rest is the right amount for a task.
  void tile_alone(Group& group, Stage& stage) const {
    int64_t rest = stage.iterations();
    const int64_t wanted = std::min(lone_task_elements, ceil_div(rest, 2 * hardware_.cores));
    for (const AtomId var : stage.loops) {
      if (stage.is_serial(var)) continue;
      // Whole lines of a transposed operand are read by tiling across them.
      if (var == stage.transposed_var && stage.extent(stage.vector_var) >= 2 * transposed_tile)
        continue;
      stage.outer.push_back(var);
      group.run = stage.extent(var);
      group.rows *= group.run;
      if (stage.contraction) continue;
      rest /= group.run;
      const bool is_blocked = var == stage.vector_var || var == stage.transposed_var;
      if (rest > wanted && !is_blocked) continue;
      group.tile =
          std::max<int64_t>(power_of_two_below(wanted / rest), is_blocked ? stage.lanes : 1);
      if (is_blocked && stage.transposed_var != none)
        group.tile = std::max(group.tile, transposed_tile);
      // Rows of an Update are all visited for each tile, so tiles are as long as can be.
      if (stage.has(Statement::Kind::Update)) {
        group.tile = std::max(group.tile, power_of_two_below(group.run / hardware_.cores));
      }
      group.tile = std::min(group.tile, group.run);
      break;
    }
    fix_outer(stage);
  }

  void tile_stitched(Group& group, bool is_parallel) {
    int64_t longest = 1;
    bool contracts = false;
    group.run = 0;
    for (Stage& stage : group.stages) {
      coalesce(stage);
      group.run = std::gcd(group.run, stage.outer.empty() ? 1 : stage.extent(stage.outer.back()));
      group.rows = stage.body.space.range(stage.body.space.count(stage.outer)).high + 1;
      fix_outer(stage);
      longest = std::max(longest, stage.iterations() / group.rows);
      contracts |= stage.contraction.has_value();
    }
    int64_t tile = contracts ? 1 : stitched_task_elements / longest;
    if (is_parallel) tile = std::min(tile, group.rows / (2 * hardware_.cores));
    group.tile = std::min(power_of_two_below(tile), group.run);
    keep_local(group);
    for (Stage& stage : group.stages) vectorise(stage, group, kernel_.buffers, hardware_);
  }

  // A buffer that only this group uses needs room for just one tile of rows.
  void keep_local(Group& group) {
    std::map<BufferId, int64_t> slices;
    for (const Stage& stage : group.stages) {
      for (const BufferId id : stage.reads()) {
        Buffer& buffer = kernel_.buffers[id];
        if (buffer.kind != Buffer::Kind::Shared || sole_users_.at(id) != &group ||
            buffer.elements % group.rows != 0 ||
            buffer.bytes() / group.rows * group.tile > hardware_.max_scratch_bytes()) {
          continue;
        }
        buffer.kind = Buffer::Kind::Local;
        slices[id] = buffer.elements / group.rows;
        buffer.elements = slices[id] * group.tile;
      }
    }
    for (Stage& stage : group.stages) {
      if (stage.outer.empty()) continue;
      IndexSpace& space = stage.body.space;
      const AtomId tiled = stage.outer.back();
      stage.tile_start = space.add_var(stage.extent(tiled));
      Stage::each_access(stage, [&](BufferId buffer, Index& offset) {
        if (!slices.contains(buffer)) return;
        const int64_t stride = offset.scale_of(tiled);
        const Index rest = offset - space.count(stage.outer) * stride;
        const Index above = space.divide(rest, stride * group.rows);
        offset = rest - above * (stride * (group.rows - 1));
        if (group.tile == 1) return;
        offset = offset + (Index::of(tiled) - Index::of(stage.tile_start)) * slices[buffer];
      });
      stage.find_live();
    }
  }

  void size_partial_results(Group& group) {
    int64_t parts = 0;
    for (const Stage& stage : group.stages) {
      for (const Statement& statement : stage.statements) {
        if (statement.kind != Statement::Kind::Partial) continue;
        const int64_t results = stage.body.space.range(statement.offset).high + 1;
        const bool in_registers =
            stage.vector_var != none && statement.offset.scale_of(stage.vector_var) == 0;
        const int64_t terms = stage.iterations() / results / (in_registers ? stage.lanes : 1);
        const int64_t few = (results > 64 ? 4 : parts_per_core) * hardware_.cores;
        parts = std::max({parts, few, round_up(terms / max_partial_terms, hardware_.cores)});
      }
    }
    if (parts == 0) return;
    group.parts = std::min(parts, group.tasks());
    for (const Stage& stage : group.stages) {
      for (const Statement& statement : stage.statements) {
        if (statement.kind != Statement::Kind::Partial) continue;
        kernel_.buffers[statement.buffer].elements = group.parts * statement.part_stride;
        parts_[statement.buffer] = group.parts;
      }
    }
  }

  void plan_scratch(const Group& group) {
    std::map<BufferId, Lifetime> lifetimes;
    for (int step = 0; step < std::ssize(group.stages); ++step) {
      for (const BufferId id : group.stages[step].buffers()) {
        const Buffer& buffer = kernel_.buffers[id];
        if (buffer.kind != Buffer::Kind::Local) continue;
        lifetimes.emplace(id, Lifetime{buffer.bytes(), step, step}).first->second.last = step;
      }
    }
    std::vector<Lifetime> list;
    list.reserve(lifetimes.size());
    for (const auto& [id, lifetime] : lifetimes) list.push_back(lifetime);
    const MemoryPlan plan = plan_memory(list);
    auto offset = plan.offsets.begin();
    for (const auto& [id, lifetime] : lifetimes) kernel_.buffers[id].scratch_offset = *offset++;
    kernel_.scratch_bytes = std::max(kernel_.scratch_bytes, plan.bytes);
  }

  Kernel& kernel_;
  const Hardware& hardware_;
  // Null for a buffer that several groups use.
  std::map<BufferId, const Group*> sole_users_;
  std::map<BufferId, int64_t> parts_;
};

}  // namespace

void tile_groups(Kernel& kernel, const Hardware& hardware) {
  Tiler tiler(kernel, hardware);
  for (Group& group : kernel.groups) tiler.tile(group);
}

void refine_loops(Kernel& kernel, const LoweringOptions& options) {
  for (Group& group : kernel.groups) {
    for (Stage& stage : group.stages) cut_into_legs(stage);
  }
  add_memory_hints(kernel, options);
}

}  // namespace fusewright::lowering
