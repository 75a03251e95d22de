// From a kernel's graph to loop nests that have no schedule. docs/architecture.md follows one
// kernel through the steps. A backend drives them:
//
//     Lowering lowering(graph, layouts, rules);
//     do {
//       kernel = my_schedule(lowering.build());
//     } while (lowering.revise(stages_of(kernel.groups), my_passing_cost));
#pragma once

#include "lowering/build/decompose.hpp"
#include "lowering/build/nest_plans.hpp"

namespace fusewright::lowering {

struct Nests {
  std::vector<Stage> stages;
  std::vector<Buffer> buffers;
};

// Throws a Declined error for a graph that cannot be one kernel.
class Lowering {
public:
  Lowering(Graph kernel, const Layouts& layouts, Rules& rules);

  Nests build();
  // Only a schedule shows what it costs to pass a value through its buffer, in the units of
  // Placement::saving. True if some values are better computed again, in a new build().
  bool revise(const std::vector<PhasedStage>& scheduled,
              const std::function<double(BufferId)>& passing_cost);

  // What steps 1 to 3 decided for the latest build().
  std::string describe() const;

private:
  bool trim_epilogues(const Nests& nests);

  Rules& rules_;
  Marks marks_;
  OwnedGraph decomposed_;
  Dataflow flow_;
  std::vector<Advice> advice_;
  std::vector<Placement> places_;
  std::vector<NestPlan> plans_;
  std::vector<BufferId> buffer_of_;
  int builds_ = 0;
};

}  // namespace fusewright::lowering
