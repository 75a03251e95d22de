#include "schedule/plan.hpp"

#include <algorithm>
#include <set>

#include "lowering/build/lower.hpp"
#include "lowering/transform/coalesce.hpp"
#include "lowering/transform/grouping.hpp"
#include "schedule/access.hpp"
#include "schedule/attention.hpp"
#include "schedule/few_rows.hpp"
#include "schedule/library.hpp"
#include "schedule/packing.hpp"
#include "schedule/rows.hpp"
#include "schedule/rules.hpp"
#include "schedule/tensor_cores.hpp"
#include "schedule/tiles.hpp"

namespace fusewright::cuda {
namespace {

using Kind = Statement::Kind;
using lowering::ParallelLoop;

constexpr int widest_vector = 16;
constexpr int attention_threads = 128;
constexpr const char* clean_name = "clean";

bool stands_alone(const Stage& stage) {
  return stage.product() || stage.attention() || stage.has(Kind::SplitReduce) ||
         stage.has(Kind::Scan) || stage.has(Kind::Update);
}

// A stage with one loop over a buffer of `elements`.
Stage stage_over(Extent elements) {
  Stage stage;
  stage.loops = {stage.body.space.add_var(elements)};
  return stage;
}

class Planner {
public:
  Planner(std::vector<Buffer> buffers, const Choices& choices)
      : choices_(choices), buffers_(std::move(buffers)) {}

  Plan plan(std::vector<Stage> given) {
    for (Stage& stage : given) add(std::move(stage));
    const auto rule = [this](const std::vector<const Stage*>& stages) {
      return [this, &stages](Extent rows) { return should_stitch(stages, typical(rows)); };
    };
    groups_ = lowering::group_stages(std::move(stages_), rule);
    for (ParallelLoop& group : groups_) {
      for (Stage& stage : group.stages) lowering::coalesce(stage);
    }
    peel_tails();
    add_cleans();
    map_groups();
    divide_into_launches();
    plan_.buffers = std::move(buffers_);
    plan_.groups = std::move(groups_);
    return std::move(plan_);
  }

private:
  void add(Stage stage) {
    std::vector<Stage> after;
    if (stage.product()) {
      if (std::optional<Packing> packing = pack_weights(stage, buffers_, choices_))
        plan_.packings[std::ssize(buffers_) - 1] = std::move(*packing);
      lowering::coalesce(stage);
      if (auto epilogue = split_off_epilogue(stage, buffers_, choices_))
        after.push_back(std::move(*epilogue));
    } else if (stage.has(Kind::Reduce)) {
      Stage alone = stage;
      lowering::coalesce(alone);
      if (const int64_t parts = parts_for(alone, buffers_, choices_); parts > 1) {
        stage = std::move(alone);
        after = split_reduction(stage, parts);
      }
    }
    stages_.push_back(std::move(stage));
    std::ranges::move(after, std::back_inserter(stages_));
  }

  // Each block adds its part of an Accumulate into the one result. For any other reduction it
  // leaves a copy, which a later stage merges in a fixed order. Gives those later stages.
  std::vector<Stage> split_reduction(Stage& stage, int64_t parts) {
    std::vector<Stage> merges;
    for (Statement& statement : stage.statements) {
      if (statement.kind != Kind::Reduce) continue;
      statement.kind = Kind::SplitReduce;
      const BufferId result = statement.buffer;
      totals_.insert(result);
      const Extent elements = buffers_[result].elements;
      const DType running = stage.body[statement.value].dtype;
      const bool may_be_atomic = is_float(running) && running == buffers_[result].dtype;
      parts_[result] = parts;
      if (statement.accumulates && may_be_atomic && !choices_.deterministic) continue;

      statement.buffer = static_cast<BufferId>(buffers_.size());
      statement.copy_stride = elements;
      parts_[statement.buffer] = parts;
      buffers_.push_back({.dtype = running, .elements = parts * elements});
      Stage& merge = merges.emplace_back(elements != 1 ? stage_over(elements) : Stage());
      const AffineExpr place = merge.body.space.count(merge.loops);
      merge.split_var = merge.body.space.add_var(parts);
      merge.serial = merge.body.space[merge.split_var].vars;
      merge.loops.push_back(merge.split_var);
      const AffineExpr copy = AffineExpr::of(merge.split_var) * elements + place;
      merge.statements = {{Kind::Reduce, result, place,
                           merge.body.load(statement.buffer, running, copy), statement.combine,
                           merge.body.identity(statement.combine, running)}};
      merge.find_live();
    }
    return merges;
  }

  bool should_stitch(const std::vector<const Stage*>& stages, int64_t rows) const {
    bool is_small = true;
    bool has_long_reduction = false;
    for (const Stage* stage : stages) {
      if (stands_alone(*stage)) return false;
      is_small &= typical(stage->iterations()) <= small_work;
      has_long_reduction |= typical(stage->iterations()) > small_work && stage->has(Kind::Reduce);
    }
    // A reduction is already confined to a block for each row; other work could use all blocks.
    const int64_t multiprocessors = choices_.limits.multiprocessors;
    return is_small || rows >= (has_long_reduction ? multiprocessors / 4 : 2 * multiprocessors);
  }

  // A long flat loop of odd length runs in vectors too, with its last few elements set apart.
  // With a symbolic length, either piece may be empty in a run.
  void peel_tails() {
    std::vector<ParallelLoop> all;
    for (ParallelLoop& group : groups_) {
      const Stage& stage = group.stages[0];
      const bool is_flat = group.stages.size() == 1 && stage.loops.size() == 1 &&
                           stage.serial == 0 && !stands_alone(stage) &&
                           stage.live.atoms == stage.loops;
      if (is_flat && typical(stage.iterations()) > small_work &&
          !divides(widest_vector / 2, stage.iterations())) {
        const AtomId var = stage.loops[0];
        const Extent start = floor_div(stage.extent(var), widest_vector) * widest_vector;
        Stage& tail = all.emplace_back(group).stages[0];
        tail.body.space[var].extent -= start;
        const auto shift = [&](AffineExpr& index) { index.offset += index.scale_of(var) * start; };
        for (const ExprId id : tail.live.exprs) shift(tail.body[id].index);
        for (Statement& statement : tail.statements) shift(statement.offset);
        group.stages[0].body.space[var].extent = start;
      }
      all.push_back(std::move(group));
    }
    groups_ = std::move(all);
  }

  // All accumulators are zeroed in the first phase, which is a new one if any is needed there.
  void add_cleans() {
    std::vector<ParallelLoop> cleans;
    bool is_needed_first = false;
    for (const ParallelLoop& group : groups_) {
      for (const Statement& statement : group.stages[0].statements) {
        if (statement.kind != Kind::SplitReduce || statement.copy_stride != 0) continue;
        const Buffer& sum = buffers_[statement.buffer];
        Stage& clean = cleans.emplace_back().stages.emplace_back(stage_over(sum.elements));
        clean.statements = {{Kind::Store, statement.buffer, AffineExpr::of(clean.loops[0]),
                             clean.body.literal(sum.dtype, 0)}};
        clean.find_live();
        is_needed_first |= group.phase == 0;
      }
    }
    for (ParallelLoop& group : groups_) group.phase += is_needed_first ? 1 : 0;
    clean_count_ = cleans.size();
    groups_.insert(groups_.begin(), cleans.begin(), cleans.end());
  }

  // Blocks may share tiles while the Status has counters for them.
  Choices remaining_choices() const {
    Choices choices = choices_;
    choices.splits_depth &= counters_ + choices.limits.multiprocessors <= status_counters;
    return choices;
  }

  Mapping with_room_for_parts(Mapping mapping) {
    Parts& parts = mapping.parts;
    if (parts.count == 1) return mapping;
    parts.first_counter = std::exchange(counters_, counters_ + parts.counters);
    parts.buffer = static_cast<BufferId>(buffers_.size());
    buffers_.push_back({.elements = parts.floats});
    return mapping;
  }

  Mapping map_product(const Stage& stage) {
    for (const auto map : {map_few_rows, map_library_product, map_tensor_product}) {
      if (std::optional<Mapping> mapping = map(stage, buffers_, remaining_choices()))
        return with_room_for_parts(std::move(*mapping));
    }
    return map_tiled_product(stage);
  }

  // Some schedules are written for one size of block. 0 if the kernel has none of those.
  int required_threads() const {
    int threads = 0;
    for (const ParallelLoop& group : groups_) {
      if (group.stages[0].product()) return usual_block_threads;
      if (group.stages[0].attention()) threads = attention_threads;
    }
    return threads;
  }

  std::optional<Mapping> map_tiles(const ParallelLoop& group) {
    const Stage& stage = group.stages[0];
    if (stage.sort()) return Mapping{Sort(), "sort", stage.sort()->outer * stage.sort()->inner};
    if (stage.product()) return map_product(stage);
    if (stage.attention())
      return with_room_for_parts(
          *map_attention(stage, buffers_, required_threads(), remaining_choices()));
    return group.stages.size() == 1 ? map_transpose(stage, buffers_) : std::nullopt;
  }

  int64_t parts_of(const ParallelLoop& group) const {
    for (const Statement& statement : group.stages[0].statements) {
      if (statement.kind == Kind::SplitReduce) return parts_.at(statement.buffer);
    }
    return 1;
  }

  void map_groups() {
    std::vector<int> users(buffers_.size());
    std::vector<std::optional<Mapping>> tiled;
    plan_.threads = warp_threads;
    for (const ParallelLoop& group : groups_) {
      std::set<BufferId> used;
      for (const Stage& stage : group.stages) {
        for (const BufferId buffer : stage.reads()) used.insert(buffer);
        for (const BufferId buffer : stage.writes()) used.insert(buffer);
      }
      for (const BufferId buffer : used) ++users[buffer];
      const bool is_tiled = tiled.emplace_back(map_tiles(group)).has_value();
      plan_.threads = std::max(
          plan_.threads, is_tiled ? usual_block_threads : threads_for(group, buffers_, choices_));
    }
    if (const int required = required_threads(); required != 0) plan_.threads = required;
    for (size_t i = 0; i < groups_.size(); ++i) {
      ParallelLoop& group = groups_[i];
      Mapping& mapping = plan_.mappings.emplace_back(
          tiled[i] ? std::move(*tiled[i])
                   : map_rows(group, buffers_, plan_.threads, parts_of(group), choices_));
      if (i < clean_count_) mapping.name = clean_name;
      if (group.stages.size() > 1) keep_on_chip(group, mapping, buffers_, users, plan_.threads);
      for (Stage& stage : group.stages) stage.outer.clear();
    }
  }

  // Merging partial results belongs to their reduction, and so does a last rounding or scaling.
  bool only_finishes(const ParallelLoop& group) const {
    const auto finishes = [&](const Stage& stage) {
      const auto is_its_total = [&](BufferId id) {
        return totals_.contains(id) && buffers_[id].elements == stage.iterations();
      };
      return stage.split_var != none || (group.phase == groups_.back().phase &&
                                         std::ranges::any_of(stage.reads(), is_its_total));
    };
    return std::ranges::all_of(group.stages, finishes);
  }

  void divide_into_launches() {
    std::set<int> working;
    // A grid barrier would hold these back: they need many registers, or are a library's.
    std::set<int> apart;
    for (size_t i = 0; i < groups_.size(); ++i) {
      const Stage& first = groups_[i].stages[0];
      if (i >= clean_count_ && !only_finishes(groups_[i])) working.insert(groups_[i].phase);
      if (first.product() || first.attention()) apart.insert(groups_[i].phase);
    }
    plan_.has_barrier = working.size() > 1;
    if (!working.contains(0)) apart.insert(0);
    const bool may_wait = plan_.has_barrier && choices_.limits.cooperative;

    Extent phase_tasks = 0;
    for (size_t i = 0; i < groups_.size(); ++i) {
      const auto is_library = [&](size_t group) {
        return std::holds_alternative<Gemm>(plan_.mappings[group].how);
      };
      const int phase = groups_[i].phase;
      const bool is_new_phase = i > 0 && groups_[i - 1].phase != phase;
      const bool can_wait = may_wait && !apart.contains(phase) && !apart.contains(phase - 1);
      if (i == 0 || is_library(i) || is_library(i - 1) || (is_new_phase && !can_wait)) {
        plan_.launches.push_back({.first_group = i});
        phase_tasks = 0;
      } else if (is_new_phase) {
        plan_.launches.back().is_cooperative = true;
        phase_tasks = 0;
      }
      Launch& launch = plan_.launches.back();
      phase_tasks += plan_.mappings[i].tasks;
      if (phase_tasks.hint() > INT32_MAX) decline("it needs more blocks than a launch can have");
      launch.end_group = i + 1;
      launch.blocks = launch.is_cooperative ? max(launch.blocks, phase_tasks) : phase_tasks;
      launch.shared_bytes = std::max(launch.shared_bytes, plan_.mappings[i].shared_bytes);
    }
  }

  const Choices& choices_;
  std::vector<Buffer> buffers_;
  std::vector<Stage> stages_;
  std::vector<ParallelLoop> groups_;
  std::set<BufferId> totals_;          // The results of reductions that blocks share.
  std::map<BufferId, int64_t> parts_;  // How many blocks share each, by the buffer that they write.
  size_t clean_count_ = 0;             // The first groups.
  int64_t counters_ = 0;               // Those of the Status that are taken.
  Plan plan_;
};

}  // namespace

std::string Plan::name() const {
  std::set<std::string> seen;
  std::string joined;
  const auto add = [&](const std::string& part) {
    if (seen.insert(part).second) joined += text(joined.empty() ? "" : ", ", part);
  };
  for (const Launch& launch : launches) {
    for (size_t i = launch.first_group; i < launch.end_group; ++i) {
      if (i > launch.first_group && groups[i].phase != groups[i - 1].phase) {
        add("grid barrier");
      }
      add(mappings[i].name);
    }
  }
  return joined.empty() ? "empty" : joined;
}

Plan plan_kernel(Graph graph, const lowering::Layouts& layouts, const Choices& choices) {
  Rules rules(choices);
  lowering::Lowering lowering(graph, layouts, rules);
  while (true) {
    lowering::Nests nests = lowering.build();
    const auto has_no_schedule = [&](const Stage& stage) {
      return stage.attention() && !map_attention(stage, nests.buffers, attention_threads, choices);
    };
    if (std::ranges::any_of(nests.stages, has_no_schedule)) {
      Choices unfused = choices;
      unfused.fuses_attention = false;
      return plan_kernel(graph, layouts, unfused);
    }
    Plan plan = Planner(std::move(nests.buffers), choices).plan(std::move(nests.stages));
    const auto passing_cost = [&](BufferId id) {
      const Buffer& buffer = plan.buffers[id];
      if (buffer.kind == Buffer::Kind::OnChip) return 0.0;
      return passing_cost_per_byte * static_cast<double>(typical(buffer.bytes())) +
             passing_cost_per_buffer;
    };
    if (!lowering.revise(lowering::stages_of(plan.groups), passing_cost)) return plan;
  }
}

}  // namespace fusewright::cuda
