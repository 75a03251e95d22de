#include "schedule/fission.hpp"

#include <algorithm>
#include <map>

namespace fusewright::cpu {
namespace {

bool has(const std::vector<ExprId>& list, ExprId id) { return std::ranges::count(list, id) > 0; }

class Cutter {
public:
  explicit Cutter(const ScheduledStage& stage)
      : stage_(stage), varying_(stage.body.space[stage.vector_var].vars) {
    if (const Product* product = stage.product())
      depth_ = stage.body.space.vars(stage.body.space.count(product->k));
  }

  std::vector<FissionedLoop> cut() {
    std::vector<ExprId> work;
    int left = 0;
    for (const ExprId id : stage_.live.exprs) {
      if (!varies(id)) continue;
      if (!can_move(stage_.body[id])) return {};
      if (stage_.body[id].kind == Expr::Kind::Load) continue;
      work.push_back(id);
      left += cost_of(id);
    }
    int cost = 0;
    for (const ExprId id : work) {
      const bool is_full = cost + cost_of(id) > max_fissioned_cost;
      const bool starts_tail = cost >= function_cost && left < function_cost;
      if ((is_full || starts_tail) && std::min(cost, left) >= min_fissioned_cost) {
        loops_.emplace_back();
        cost = 0;
      }
      cost += cost_of(id);
      left -= cost_of(id);
      if (stage_.body[id].op == Op::Erf && stage_.body[id].dtype == DType::Float32) {
        provide(stage_.body[id].operands[0]);
        loops_.back().begins = id;
        loops_.emplace_back();
        cost = function_cost / 2;
      }
      for (const ExprId operand : stage_.body[id].operands) provide(operand);
      loops_.back().computed.push_back(id);
      made_in_[id] = loops_.size() - 1;
    }
    for (const Statement& statement : stage_.statements) {
      if (!stage_.body.is_plain(statement.offset)) return {};
      provide(statement.value);
    }
    return loops_.size() > 1 && can_keep() ? std::move(loops_) : std::vector<FissionedLoop>();
  }

private:
  bool varies(ExprId id) const {
    const VarSet vars = stage_.body[id].vars;
    return (vars & varying_) != 0 && (vars & depth_) == 0;
  }

  int cost_of(ExprId id) const {
    const Expr& expr = stage_.body[id];
    return expr.kind == Expr::Kind::Apply ? operation_cost(expr.op, expr.dtype) : 1;
  }

  // Whether it reads other expressions only as its operands.
  bool can_move(const Expr& expr) const {
    return expr.guard == none && stage_.body.is_plain(expr.index);
  }

  // A load is repeated, which is safe because the statements come last.
  void provide(ExprId id) {
    FissionedLoop& loop = loops_.back();
    if (!varies(id) || has(loop.computed, id) || has(loop.fetched, id)) return;
    if (stage_.body[id].kind == Expr::Kind::Load) return loop.computed.push_back(id);
    loop.fetched.push_back(id);
    std::vector<ExprId>& kept = loops_[made_in_.at(id)].kept;
    if (!has(kept, id)) kept.push_back(id);
  }

  bool can_keep() const {
    size_t count = 0;
    for (const FissionedLoop& loop : loops_) {
      for (const ExprId id : loop.kept) {
        if (stage_.body[id].dtype != DType::Float32 || ++count > max_kept_values) return false;
      }
    }
    return true;
  }

  const ScheduledStage& stage_;
  VarSet varying_;
  VarSet depth_ = 0;  // What varies with this is a product's operand, and not in its epilogue.
  std::vector<FissionedLoop> loops_{1};
  std::map<ExprId, size_t> made_in_;
};

}  // namespace

void fission_loop(ScheduledStage& stage) {
  if (stage.vector_var == none || stage.transposed_var != none || stage.jam.var != none ||
      (!stage.product() && stage.loops.back() != stage.vector_var) ||
      typical(stage.extent(stage.vector_var)) < int64_t{4} * stage.lanes ||
      strip_elements % stage.lanes != 0 || typical(stage.iterations()) < min_fissioned_iterations) {
    return;
  }
  stage.fissioned = Cutter(stage).cut();
}

}  // namespace fusewright::cpu
