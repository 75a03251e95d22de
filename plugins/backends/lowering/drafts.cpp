#include "lowering/drafts.hpp"

#include <algorithm>
#include <unordered_set>

namespace fusewright::lowering {
namespace {

using Kind = Operation::Kind;

// More streams than this defeat the prefetcher and the registers.
constexpr size_t max_sinks = 12;
constexpr int max_drafts_searched = 32;
constexpr int64_t min_shared_reduction = 32 << 10;

// A stored value that an expression reads.
struct Leaf {
  ValueId value;
  // Each of its elements is read for exactly one element, moved only by these Transposes.
  bool one_to_one;
  std::vector<ValueId> transposes;

  bool in_order() const { return one_to_one && transposes.empty(); }
};

class Drafter {
public:
  Drafter(const Dataflow& flow, const std::vector<Placement>& places, const Hardware& hardware)
      : flow_(flow), places_(places), hardware_(hardware), made_in_(flow.size(), none) {}

  std::vector<Draft> draft() {
    for (ValueId value = 0; value < flow_.size(); ++value) {
      if (!places_[value].is_stored() || flow_.elements(value) == 0) continue;
      const Kind kind = flow_[value].kind;
      if (kind == Kind::Reduce) {
        add_reduction(value);
      } else if (kind == Kind::SortPositions) {
        made_in_[value] = made_in_[value - 1];
      } else if (kind == Kind::MatMul) {
        start(Draft::Kind::MatMul, {value});
      } else if (flow_[value].needs_loops() || kind == Kind::Concat) {
        start(Draft::Kind::Alone, {value});
      } else {
        add_store(value);
      }
    }
    return std::move(drafts_);
  }

private:
  Draft& start(Draft::Kind kind, Sink sink) {
    made_in_[sink.value] = static_cast<int>(drafts_.size());
    return drafts_.emplace_back(Draft{kind, {std::move(sink)}});
  }

  std::vector<Leaf> leaves_of(ValueId root) const {
    std::vector<Leaf> leaves;
    std::vector<Leaf> pending{{root, true, {}}};
    std::unordered_set<uint64_t> seen;
    while (!pending.empty()) {
      Leaf at = std::move(pending.back());
      pending.pop_back();
      const Operation& op = flow_[at.value];
      if (at.value != root && places_[at.value].is_stored()) {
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
    const Shape& shape = flow_.shape(flow_[transpose].inputs[0]);
    std::erase_if(perm, [&](int64_t axis) { return shape[axis] == 1; });
    return std::ranges::is_sorted(perm);
  }

  int latest_source(const std::vector<Leaf>& leaves) const {
    int latest = none;
    for (const Leaf& leaf : leaves) latest = std::max(latest, made_in_[leaf.value]);
    return latest;
  }

  // The Store in that draft whose value can be passed on in registers.
  const Sink* forwardable(int draft, const Leaf& leaf) const {
    const auto sink = std::ranges::find(drafts_[draft].sinks, leaf.value, &Sink::value);
    const bool fits = sink != drafts_[draft].sinks.end() && sink->kind == Statement::Kind::Store &&
                      leaf.one_to_one && !is_complex(flow_[leaf.value].type.dtype);
    return fits ? &*sink : nullptr;
  }

  bool join_epilogue(ValueId value, const std::vector<Leaf>& leaves) {
    const int draft = latest_source(leaves);
    if (draft == none || drafts_[draft].kind != Draft::Kind::MatMul) return false;
    std::optional<std::vector<ValueId>> agreed;
    for (const Leaf& leaf : leaves) {
      if (made_in_[leaf.value] != draft) continue;
      const Sink* sink = forwardable(draft, leaf);
      if (sink == nullptr) return false;
      std::vector<ValueId> path = sink->transposes;
      path.insert(path.end(), leaf.transposes.begin(), leaf.transposes.end());
      if (agreed && *agreed != path) return false;
      agreed = std::move(path);
    }
    drafts_[draft].sinks.push_back({value, Statement::Kind::Store, *agreed});
    made_in_[value] = draft;
    return true;
  }

  bool can_join(int index, const Draft& wanted, const std::vector<Leaf>& leaves) const {
    const Draft& draft = drafts_[index];
    if (draft.kind != Draft::Kind::Loops || draft.sinks.size() >= max_sinks) return false;
    bool reads_it = false;
    for (const Leaf& leaf : leaves) {
      if (made_in_[leaf.value] != index) continue;
      if (!leaf.in_order() || forwardable(index, leaf) == nullptr) return false;
      reads_it = true;
    }
    if (!draft.axes.empty() && !wanted.axes.empty() && draft.axes != wanted.axes) return false;
    if (draft.shape == wanted.shape) return true;
    return reads_it && !(draft.shape_is_fixed && wanted.shape_is_fixed);
  }

  void join_or_start(Draft wanted, const std::vector<Leaf>& leaves) {
    const Sink& sink = wanted.sinks[0];
    const int count = static_cast<int>(drafts_.size());
    const int first = std::max({latest_source(leaves), count - max_drafts_searched, 0});
    for (int index = first; index < count; ++index) {
      if (!can_join(index, wanted, leaves)) continue;
      Draft& draft = drafts_[index];
      if (wanted.shape_is_fixed) draft.shape = wanted.shape;
      if (!wanted.axes.empty()) draft.axes = wanted.axes;
      draft.shape_is_fixed |= wanted.shape_is_fixed;
      draft.sinks.push_back(sink);
      made_in_[sink.value] = index;
      return;
    }
    made_in_[sink.value] = count;
    drafts_.push_back(std::move(wanted));
  }

  void add_store(ValueId value) {
    const std::vector<Leaf> leaves = leaves_of(value);
    if (join_epilogue(value, leaves)) return;
    join_or_start({.sinks = {{value}}, .shape = flow_.shape(value)}, leaves);
  }

  // Whether the cores should share out the reduced axes, each into a copy of the result.
  bool is_shared_out(const Shape& shape, const Ints& axes, int64_t results) const {
    const int64_t elements = element_count(shape);
    if (elements < min_shared_reduction || elements / results < 32 * hardware_.cores) return false;
    if (results < 4 * hardware_.cores && results % hardware_.cores != 0) return true;
    const auto first = std::ranges::find_if(axes, [&](int64_t axis) { return shape[axis] > 1; });
    const int64_t leading = element_count(std::span(shape).first(*first));
    int64_t trailing = 1;
    for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
      if (!std::ranges::binary_search(axes, axis)) break;
      trailing *= shape[axis];
    }
    // Columns are read in the order in which they lie, rather than one by one.
    return trailing < 16 && leading < 4 * hardware_.cores;
  }

  void add_reduction(ValueId value) {
    const Shape& shape = flow_.shape(flow_[value].inputs[0]);
    const Ints axes = flow_[value].attrs().get_ints("axes");
    const bool shared =
        hardware_.shares_out_reductions && is_shared_out(shape, axes, flow_.elements(value));
    const Sink sink{value, shared ? Statement::Kind::Partial : Statement::Kind::Reduce};
    join_or_start({Draft::Kind::Loops, {sink}, shape, true, shared ? Ints() : axes},
                  leaves_of(value));
    if (shared) start(Draft::Kind::Merge, {value, Statement::Kind::Reduce});
  }

  const Dataflow& flow_;
  const std::vector<Placement>& places_;
  const Hardware& hardware_;
  std::vector<Draft> drafts_;
  std::vector<int> made_in_;
};

}  // namespace

std::vector<Draft> draft_stages(const Dataflow& flow, const std::vector<Placement>& places,
                                const Hardware& hardware) {
  return Drafter(flow, places, hardware).draft();
}

}  // namespace fusewright::lowering
