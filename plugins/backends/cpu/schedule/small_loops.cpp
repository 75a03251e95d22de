#include "schedule/small_loops.hpp"

#include <algorithm>

namespace fusewright::cpu {
namespace {

bool is_small_store(const ScheduledStage& stage) {
  const auto stores = [](const Statement& each) { return each.kind == Statement::Kind::Store; };
  return std::holds_alternative<LoopNest>(stage.form) && stage.outer.empty() &&
         stage.iterations().number().value_or(INT64_MAX) <= lone_task_elements &&
         std::ranges::all_of(stage.statements, stores);
}

bool can_join(const TaskLoop& loop) {
  return loop.rows == 1 && loop.scratch_bytes == 0 && loop.spare_work.number().value_or(0) < 0 &&
         std::ranges::all_of(loop.stages, is_small_store);
}

}  // namespace

void join_small_loops(Kernel& kernel) {
  std::vector<TaskLoop> joined;
  for (TaskLoop& loop : kernel.groups) {
    TaskLoop* last = joined.empty() ? nullptr : &joined.back();
    if (last != nullptr && last->phase == loop.phase && last->stages.size() < max_joined_stages &&
        can_join(*last) && can_join(loop)) {
      std::ranges::move(loop.stages, std::back_inserter(last->stages));
      last->is_joined = true;
    } else {
      joined.push_back(std::move(loop));
    }
  }
  kernel.groups = std::move(joined);
}

}  // namespace fusewright::cpu
