#include "lowering/build/lower.hpp"

#include <algorithm>

#include "lowering/build/selection.hpp"
#include "lowering/build/stage_builder.hpp"

namespace fusewright::lowering {
namespace {

constexpr int max_revisions = 4;

Dataflow flow_of(Graph graph, const Rules& rules, Marks& marks) {
  if (rules.can_select()) mark_selections(graph, marks);
  return {graph, marks};
}

}  // namespace

Lowering::Lowering(Graph kernel, const Layouts& layouts, Rules& rules)
    : rules_(rules),
      decomposed_(decompose(kernel, layouts, rules, marks_)),
      flow_(flow_of(decomposed_ ? Graph(decomposed_.handle()) : kernel, rules, marks_)),
      advice_(flow_.size(), Advice::None) {}

Nests Lowering::build() {
  while (true) {
    ++builds_;
    places_ = place_values(flow_, advice_, rules_);
    plans_ = plan_nests(flow_, places_, rules_);
    StageBuilder builder(flow_, places_, rules_);
    for (const NestPlan& plan : plans_) builder.add(plan);
    if (builder.must_materialize.empty()) {
      buffer_of_ = builder.buffer_of;
      Nests nests{builder.finish(), std::move(builder.buffers)};
      if (trim_epilogues(nests)) continue;
      return nests;
    }
    for (const ValueId value : builder.must_materialize) {
      if (advice_[value] == Advice::Materialize)
        decline("an operand of a MatMul has no regular layout");
    }
    for (const ValueId value : builder.must_materialize) advice_[value] = Advice::Materialize;
  }
}

bool Lowering::trim_epilogues(const Nests& nests) {
  bool has_changed = false;
  for (const Stage& stage : nests.stages) {
    if (!stage.product()) continue;
    for (const Statement& statement : stage.statements) {
      if (rules_.suits_epilogue(stage, statement.offset)) continue;
      const auto value = std::ranges::find(buffer_of_, statement.buffer) - buffer_of_.begin();
      if (value == flow_.size()) continue;  // The copies of a split reduction are no value's.
      if (places_[value].output == none || advice_[value] != Advice::None) continue;
      advice_[value] = Advice::LeaveEpilogue;
      has_changed = true;
    }
  }
  return has_changed;
}

bool Lowering::revise(const std::vector<PhasedStage>& scheduled,
                      const std::function<double(BufferId)>& passing_cost) {
  if (builds_ > max_revisions) return false;
  std::unordered_set<BufferId> written;
  for (const PhasedStage& entry : scheduled) {
    for (const BufferId buffer : entry.stage->writes()) written.insert(buffer);
  }
  bool has_changed = false;
  for (ValueId value = 0; value < flow_.size(); ++value) {
    if (places_[value].kind != Placement::Kind::MaterializedForReuse ||
        !written.contains(buffer_of_[value]) ||
        places_[value].saving >= passing_cost(buffer_of_[value])) {
      continue;
    }
    advice_[value] = Advice::Recompute;
    has_changed = true;
  }
  return has_changed;
}

std::string Lowering::describe() const {
  static constexpr const char* placements[] = {"", ", materialized", ", materialized for reuse"};
  static constexpr const char* kinds[] = {"nest", "product", "merge", "nest of its own"};
  std::string out;
  for (ValueId value = 0; value < flow_.size(); ++value) {
    out += text(lowering::describe(flow_, value), placements[static_cast<int>(places_[value].kind)],
                '\n');
  }
  for (const NestPlan& plan : plans_) {
    out += text(kinds[static_cast<int>(plan.kind)], " for");
    for (const Root& root : plan.roots) out += text(" v", root.value);
    out += '\n';
  }
  return out;
}

}  // namespace fusewright::lowering
