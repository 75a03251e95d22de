#include "lowering/build/nest_plans.hpp"

#include <algorithm>
#include <unordered_set>

namespace fusewright::lowering {
namespace {

using Kind = Operation::Kind;

// Each root is a stream of stores, and holds registers.
constexpr size_t max_roots = 12;
constexpr int max_plans_searched = 32;

// A stored value that an expression reads.
struct Leaf {
  ValueId value;
  // Each of its elements is read for exactly one element, moved only by these Transposes.
  bool one_to_one;
  std::vector<ValueId> transposes;

  bool in_order() const { return one_to_one && transposes.empty(); }
};

// Whether `coarse` only merges neighbouring axes of `fine`, and at least two that are not 1.
bool refines(Extents fine, Extents coarse) {
  std::erase(fine, 1);
  std::erase(coarse, 1);
  auto axis = fine.begin();
  for (const Extent extent : coarse) {
    for (Extent covered = 1; covered != extent; covered *= *axis++) {
      if (axis == fine.end()) return false;
    }
  }
  return axis == fine.end() && fine.size() > coarse.size();
}

class NestPlanner {
public:
  NestPlanner(const Dataflow& flow, const std::vector<Placement>& places, const Rules& rules)
      : flow_(flow), places_(places), rules_(rules), made_in_(flow.size(), none) {}

  std::vector<NestPlan> plan() {
    for (ValueId value = 0; value < flow_.size(); ++value) {
      if (!places_[value].is_materialized() || flow_.elements(value) == 0) continue;
      const Kind kind = flow_[value].kind;
      if (kind == Kind::Reduce) {
        add_reduction(value);
      } else if (kind == Kind::SortPositions) {
        made_in_[value] = made_in_[value - 1];
      } else if (kind == Kind::RowPeak || kind == Kind::RowTotal) {
        made_in_[value] = made_in_[flow_[value].inputs[0]];
      } else if (kind == Kind::MatMul || kind == Kind::Attention) {
        start(NestPlan::Kind::MatMul, {value});
      } else if (flow_[value].needs_loops() || kind == Kind::Concat) {
        start(NestPlan::Kind::Alone, {value});
      } else {
        add_store(value);
      }
    }
    return std::move(plans_);
  }

private:
  NestPlan& start(NestPlan::Kind kind, Root root) {
    made_in_[root.value] = static_cast<int>(plans_.size());
    return plans_.emplace_back(NestPlan{kind, {std::move(root)}});
  }

  std::vector<Leaf> leaves_of(ValueId root) const {
    std::vector<Leaf> leaves;
    std::vector<Leaf> pending{{root, true, {}}};
    std::unordered_set<uint64_t> seen;
    while (!pending.empty()) {
      Leaf at = std::move(pending.back());
      pending.pop_back();
      const Operation& op = flow_[at.value];
      if (at.value != root && places_[at.value].is_materialized()) {
        leaves.push_back(std::move(at));
        continue;
      }
      if (op.kind == Kind::Transpose && !keeps_order(at.value)) {
        at.transposes.insert(at.transposes.begin(), at.value);
      }
      const bool may_map = op.kind == Kind::Elementwise || op.kind == Kind::Reshape ||
                           op.kind == Kind::Transpose || op.kind == Kind::Broadcast;
      for (const ValueId input : op.inputs) {
        const bool maps = may_map && flow_.elements(input) == flow_.elements(at.value);
        Leaf next{input, at.one_to_one && (maps || op.kind == Kind::Reduce), {}};
        if (next.one_to_one) next.transposes = at.transposes;
        uint64_t key = mix(input, next.one_to_one ? 1 << 30 : 0);
        for (const ValueId transpose : next.transposes) key = mix(key, transpose);
        if (seen.insert(key).second) pending.push_back(std::move(next));
      }
    }
    return leaves;
  }

  // Moving only axes of extent 1 moves no element.
  bool keeps_order(ValueId transpose) const {
    Ints perm = flow_[transpose].attrs().get_ints("perm");
    const Extents& shape = flow_.shape(flow_[transpose].inputs[0]);
    std::erase_if(perm, [&](int64_t axis) { return shape[axis] == 1; });
    return std::ranges::is_sorted(perm);
  }

  int latest_source(const std::vector<Leaf>& leaves) const {
    int latest = none;
    for (const Leaf& leaf : leaves) latest = std::max(latest, made_in_[leaf.value]);
    return latest;
  }

  // The Store in that plan whose value can be passed on in registers.
  const Root* forwardable(int plan, const Leaf& leaf) const {
    const auto root = std::ranges::find(plans_[plan].roots, leaf.value, &Root::value);
    const bool fits = root != plans_[plan].roots.end() && root->kind == Statement::Kind::Store &&
                      leaf.one_to_one && !is_complex(flow_[leaf.value].type.dtype);
    return fits ? &*root : nullptr;
  }

  bool join_epilogue(Root joining, const std::vector<Leaf>& leaves) {
    const int plan = latest_source(leaves);
    if (plan == none || plans_[plan].kind != NestPlan::Kind::MatMul) return false;
    std::optional<std::vector<ValueId>> agreed;
    for (const Leaf& leaf : leaves) {
      if (made_in_[leaf.value] != plan) continue;
      const Root* root = forwardable(plan, leaf);
      if (root == nullptr) return false;
      std::vector<ValueId> path = root->transposes;
      path.insert(path.end(), leaf.transposes.begin(), leaf.transposes.end());
      if (agreed && *agreed != path) return false;
      agreed = std::move(path);
    }
    joining.transposes = *agreed;
    made_in_[joining.value] = plan;
    plans_[plan].roots.push_back(std::move(joining));
    return true;
  }

  bool can_join(int index, const NestPlan& wanted, const std::vector<Leaf>& leaves) const {
    const NestPlan& plan = plans_[index];
    if (plan.kind != NestPlan::Kind::Loops || plan.roots.size() >= max_roots) return false;
    bool reads_it = false;
    for (const Leaf& leaf : leaves) {
      if (made_in_[leaf.value] != index) continue;
      if (!leaf.in_order() || forwardable(index, leaf) == nullptr) return false;
      reads_it = true;
    }
    if (!plan.axes.empty() && !wanted.axes.empty() && plan.axes != wanted.axes) return false;
    if (plan.shape == wanted.shape) return true;
    return reads_it && !(plan.shape_is_fixed && wanted.shape_is_fixed);
  }

  void join_or_start(NestPlan wanted, const std::vector<Leaf>& leaves) {
    const Root& root = wanted.roots[0];
    const int count = static_cast<int>(plans_.size());
    const int first = std::max({latest_source(leaves), count - max_plans_searched, 0});
    for (int index = first; index < count; ++index) {
      if (!can_join(index, wanted, leaves)) continue;
      NestPlan& plan = plans_[index];
      if (wanted.shape_is_fixed) plan.shape = wanted.shape;
      if (!wanted.axes.empty()) plan.axes = wanted.axes;
      plan.shape_is_fixed |= wanted.shape_is_fixed;
      plan.roots.push_back(root);
      made_in_[root.value] = index;
      return;
    }
    made_in_[root.value] = count;
    plans_.push_back(std::move(wanted));
  }

  void add_store(ValueId value) {
    const std::vector<Leaf> leaves = leaves_of(value);
    if (places_[value].may_be_epilogue && join_epilogue({value}, leaves)) return;
    Extents shape = flow_.shape(value);
    // Loops over a convolution's own axes can share its rows, even if the value merges those axes.
    for (const Leaf& leaf : leaves) {
      const Extents& sums = flow_.shape(leaf.value);
      if (leaf.one_to_one && flow_[leaf.value].sums_products && refines(sums, shape)) shape = sums;
    }
    join_or_start({.roots = {{value}}, .shape = std::move(shape)}, leaves);
  }

  void add_reduction(ValueId value) {
    const Extents& shape = flow_.shape(flow_[value].inputs[0]);
    const Ints axes = flow_[value].attrs().get_ints("axes");
    const std::optional<SplitReduction> split =
        rules_.split_reduction(shape, axes, running_type(flow_[value].type.dtype));
    const Root root = split ? Root{value, Statement::Kind::SplitReduce, {}, *split}
                            : Root{value, Statement::Kind::Reduce};
    const std::vector<Leaf> leaves = leaves_of(value);
    const bool is_range = split && flow_.elements(value) == 1 &&
                          (flow_[value].op == Op::Max || flow_[value].op == Op::Min) &&
                          rules_.finds_extremes_in_epilogue();
    if (!is_range || !join_epilogue(root, leaves))
      join_or_start({NestPlan::Kind::Loops, {root}, shape, true, split ? Ints() : axes}, leaves);
    if (split) start(NestPlan::Kind::Merge, {value, Statement::Kind::Reduce, {}, *split});
  }

  const Dataflow& flow_;
  const std::vector<Placement>& places_;
  const Rules& rules_;
  std::vector<NestPlan> plans_;
  std::vector<int> made_in_;
};

}  // namespace

std::vector<NestPlan> plan_nests(const Dataflow& flow, const std::vector<Placement>& places,
                                 const Rules& rules) {
  return NestPlanner(flow, places, rules).plan();
}

}  // namespace fusewright::lowering
