#include "schedule/rows.hpp"

#include <algorithm>

#include "schedule/access.hpp"

namespace fusewright::cuda {
namespace {

using Kind = Statement::Kind;

bool reduces(const Stage& stage) { return stage.has(Kind::Reduce) || stage.has(Kind::SplitReduce); }

// Whether the updates of a Scatter may be applied in any order, by atomic operations.
bool is_order_free(const Stage& stage, const std::vector<Buffer>& buffers, const Choices& choices) {
  const Statement& update = stage.statements[0];
  const DType dtype = buffers[update.buffer].dtype;
  if (update.combine == Op::None || bytes_of(dtype) < 4) return false;
  if (!is_float(dtype) || update.combine == Op::Max || update.combine == Op::Min) return true;
  return update.combine == Op::Add && !choices.deterministic;
}

// Gives a team's loop wider accesses than the alignment of its rows allows, if it can.
bool widen(Nest& nest, const Stage& stage, const std::vector<Buffer>& buffers,
           const Choices& choices) {
  FusedLoop& loop = nest.thread_loop;
  if (!choices.widens_rows || loop.vars.size() != 1 || !nest.in_order.vars.empty()) return false;
  const Extent length = stage.extent(loop.vars[0]);
  if (typical(length) < min_ragged_row) return false;
  const std::optional<RaggedRow> row = ragged_row(stage, loop.vars[0], buffers);
  if (!row || row->lanes <= loop.lanes) return false;
  loop.lanes = row->lanes;
  loop.steps = tiles_in(length, row->lanes);
  nest.ragged_start = row->start;
  return true;
}

// Element-wise work on long rows that are not aligned is done by teams too.
std::optional<RowMapping> ragged_pointwise(const Stage& stage, const FusedLoop& flat,
                                           const std::vector<Buffer>& buffers,
                                           const Choices& choices) {
  const auto stores = [](const Statement& statement) { return statement.kind == Kind::Store; };
  if (flat.vars.size() < 2 || stage.serial != 0 || !std::ranges::all_of(stage.statements, stores))
    return std::nullopt;
  Nest nest{.row = scalar_loop(stage, {flat.vars.begin(), flat.vars.end() - 1}),
            .thread_loop = vector_loop(stage, {flat.vars.back()}, buffers),
            .in_order = {}};
  if (!widen(nest, stage, buffers, choices)) return std::nullopt;
  return RowMapping{.nests = {std::move(nest)}};
}

// The loops of a stage that is a group by itself. Its team has no size yet.
RowMapping lone_teams(const Stage& stage, const std::vector<Buffer>& buffers,
                      const Choices& choices) {
  RowMapping teams{.nests = {{}}, .is_across = true};
  Nest& nest = teams.nests[0];
  const Vars kept = loops_of(stage, false);
  const Vars serial = loops_of(stage, true);
  if (stage.has(Kind::Update) && is_order_free(stage, buffers, choices)) {
    teams.is_atomic = true;
    nest.row = scalar_loop(stage, stage.loops);
    return teams;
  }
  const AtomId contiguous = contiguous_var(stage, stage.loops, buffers);
  teams.is_across = contiguous == none || !stage.is_serial(contiguous) || stage.has(Kind::Update);
  nest.row = teams.is_across ? vector_loop(stage, kept, buffers) : scalar_loop(stage, kept);
  const bool may_reorder = !teams.is_across && reduces(stage);
  nest.thread_loop = may_reorder ? vector_loop(stage, serial, buffers) : scalar_loop(stage, serial);
  if (may_reorder) widen(nest, stage, buffers, choices);
  return ragged_pointwise(stage, nest.row, buffers, choices).value_or(teams);
}

RowMapping stitched_teams(const lowering::ParallelLoop& group, const std::vector<Buffer>& buffers,
                          const Choices& choices) {
  RowMapping teams;
  for (const Stage& stage : group.stages) {
    Vars kept = loops_of(stage, false);
    std::erase_if(kept, [&](AtomId var) { return std::ranges::count(stage.outer, var) > 0; });
    const Vars serial = loops_of(stage, true);
    // With several results in a row, each thread finishes some of them by itself.
    teams.nests.push_back({scalar_loop(stage, stage.outer),
                           vector_loop(stage, kept.empty() ? serial : kept, buffers),
                           scalar_loop(stage, kept.empty() ? Vars() : serial)});
    Nest& nest = teams.nests.back();
    if (extent_of(stage, nest.thread_loop.vars).most() > max_row_on_chip)
      widen(nest, stage, buffers, choices);
  }
  return teams;
}

RowMapping teams_of(const lowering::ParallelLoop& group, const std::vector<Buffer>& buffers,
                    const Choices& choices) {
  return group.stages.size() > 1 ? stitched_teams(group, buffers, choices)
                                 : lone_teams(group.stages[0], buffers, choices);
}

int64_t most_steps(const RowMapping& teams) {
  int64_t steps = 1;
  for (const Nest& nest : teams.nests) steps = std::max(steps, typical(nest.thread_loop.steps));
  return steps;
}

int64_t typical_rows(const RowMapping& teams) {
  return std::max<int64_t>(typical(teams.nests[0].row.steps), 1);
}

int team_size(const Stage& first, const RowMapping& teams, int threads, const Choices& choices) {
  const int64_t rows = typical_rows(teams);
  const int64_t to_fill = ceil_div(choices.full_threads(), rows);
  const int64_t steps = most_steps(teams);
  if (teams.is_across) {
    if (!reduces(first)) return 1;
    // Narrow tiles leave more blocks for the device, unless the blocks share each row anyway.
    const int64_t neighbours = first.has(Kind::SplitReduce) ? warp_threads : min_neighbours;
    const int64_t room = threads / power_of_two_for(rows, neighbours);
    return power_of_two_for(std::min(steps / steps_a_thread, to_fill), room);
  }
  const int64_t wanted = std::max({ceil_div(steps, steps_a_thread), to_fill, min_neighbours});
  return power_of_two_for(std::min(wanted, steps), threads);
}

bool is_ragged_pointwise(const lowering::ParallelLoop& group, const RowMapping& teams) {
  return group.stages.size() == 1 && teams.nests[0].ragged_start && !reduces(group.stages[0]);
}

const char* schedule_name(const lowering::ParallelLoop& group, const RowMapping& teams) {
  const Stage& first = group.stages[0];
  if (group.stages.size() > 1) {
    return teams.threads_per_row > warp_threads ? "stitched rows by blocks"
                                                : "stitched rows by warps";
  }
  if (first.has(Kind::Update)) return teams.is_atomic ? "atomic scatter" : "ordered scatter";
  if (first.has(Kind::Scan)) return teams.is_across ? "column scan" : "row scan";
  if (first.has(Kind::SplitReduce)) return teams.is_atomic ? "atomic sums" : "partial results";
  if (first.split_var != none) return "merge";
  if (!reduces(first)) return "pointwise";
  if (teams.is_across) return "columns";
  return teams.threads_per_row > warp_threads ? "rows by blocks" : "rows by warps";
}

}  // namespace

int64_t parts_for(const Stage& stage, const std::vector<Buffer>& buffers, const Choices& choices) {
  if (typical(stage.iterations()) < min_split_elements) return 1;
  const RowMapping teams = lone_teams(stage, buffers, choices);
  const int64_t rows = typical_rows(teams);
  const int64_t steps = most_steps(teams);
  const int64_t neighbours = teams.is_across ? power_of_two_for(rows, warp_threads) : 1;
  const int64_t blocks = ceil_div(rows, neighbours);
  const int64_t multiprocessors = choices.limits.multiprocessors;
  // Rows are worth keeping whole while they can keep a fair share of the device busy.
  const bool is_long = teams.is_across || steps * teams.nests[0].thread_loop.lanes >= 64 << 10;
  if (blocks >= (is_long ? 2 * multiprocessors : multiprocessors / 4)) return 1;
  const int64_t most = steps * neighbours / (usual_block_threads * steps_a_thread);
  const int64_t parts = std::min(blocks_a_multiprocessor * multiprocessors / blocks, most);
  return parts >= (teams.is_across ? 2 : 4) ? parts : 1;
}

int threads_for(const lowering::ParallelLoop& group, const std::vector<Buffer>& buffers,
                const Choices& choices) {
  const Stage& first = group.stages[0];
  if (first.has(Kind::SplitReduce)) return usual_block_threads;
  const RowMapping teams = teams_of(group, buffers, choices);
  const int64_t steps = most_steps(teams);
  const int64_t for_a_row =
      teams.is_across || is_ragged_pointwise(group, teams) ? 1 : steps / steps_a_thread;
  if (for_a_row > usual_block_threads) return power_of_two_for(for_a_row, max_block_threads);
  const int64_t all = typical_rows(teams) * team_size(first, teams, usual_block_threads, choices);
  return std::max(power_of_two_for(all, usual_block_threads), warp_threads);
}

Mapping map_rows(const lowering::ParallelLoop& group, const std::vector<Buffer>& buffers,
                 int threads, int64_t parts, const Choices& choices) {
  const Stage& first = group.stages[0];
  RowMapping teams = teams_of(group, buffers, choices);
  teams.threads_per_row = team_size(first, teams, threads, choices);
  for (const Statement& statement : first.statements) {
    if (statement.kind != Kind::SplitReduce) continue;
    teams.parts = parts;
    teams.is_atomic |= statement.copy_stride == 0;
  }
  if (is_ragged_pointwise(group, teams)) {
    const int64_t to_fill =
        ceil_div(choices.full_threads(), typical_rows(teams) * teams.threads_per_row);
    teams.parts = std::min(to_fill, ceil_div(most_steps(teams), teams.threads_per_row));
  }
  Mapping mapping{.how = {}, .name = schedule_name(group, teams)};
  mapping.tasks = tiles_in(teams.nests[0].row.steps, threads / teams.threads_per_row) * teams.parts;
  // A team that spans warps needs a slot of the widest type for each thread.
  if (teams.threads_per_row > (teams.is_across ? 1 : warp_threads))
    mapping.shared_bytes = 8 * threads;
  mapping.how = std::move(teams);
  return mapping;
}

}  // namespace fusewright::cuda
