#include "lowering/transform/grouping.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace fusewright::lowering {
namespace {

constexpr size_t max_group_stages = 48;
// Rows in the middle of a nest must leave runs this long, since memory moves in pieces.
constexpr int64_t min_contiguous_run = 64;
// In elements. The pieces of longer rows are streams in their own right.
constexpr int64_t max_pieced_row = 2048;
constexpr int64_t max_table = 4096;

using Outer = std::vector<AtomId>;
using Members = std::vector<int>;

// The variables that count the slice of the buffer in which an access falls.
std::optional<Outer> slice_vars(IndexSpace& space, const AffineExpr& offset, Extent stride,
                                Extent rows) {
  AffineExpr slice = space.modulo(space.divide(offset, stride), rows);
  const AffineExpr wanted = slice;
  std::ranges::sort(slice.terms, std::greater(),
                    [](const Term& term) { return term.scale.hint(); });
  Outer outer;
  for (const Term& term : slice.terms) {
    if (space[term.atom].kind != Atom::Kind::Var) return std::nullopt;
    outer.push_back(term.atom);
  }
  if (space.count(outer) != wanted || space.iterations(outer) != rows) return std::nullopt;
  return outer;
}

// The distance in elements from one row to the next in an access at `offset`, or 0 if the rows of
// `outer` do not each keep to a slice of the buffer.
Extent row_stride(IndexSpace& space, std::span<const AtomId> outer, const AffineExpr& offset) {
  const Extent stride = offset.scale_of(outer.back());
  if (stride.hint() <= 0 || !holds(stride > 0)) return 0;
  const AffineExpr slice = space.modulo(space.divide(offset, stride), space.iterations(outer));
  return slice == space.count(outer) ? stride : 0;
}

class Grouper {
public:
  Grouper(std::vector<Stage> stages, const StitchRule& rule, const WholeLoops& whole_loops,
          Order order)
      : stages_(std::move(stages)), rule_(rule), order_(order) {
    for (const Stage& stage : stages_)
      whole_.push_back(stage.serial | (whole_loops && stages_.size() > 1 ? whole_loops(stage) : 0));
  }

  std::vector<ParallelLoop> group() {
    for (int stage = 0; stage < std::ssize(stages_); ++stage) add(stage);
    std::vector<ParallelLoop> groups;
    for (int leader = 0; leader < std::ssize(stages_); ++leader) {
      if (members_[leader].empty()) continue;
      ParallelLoop& group = groups.emplace_back();
      group.phase = phases_[leader];
      for (const int stage : members_[leader]) group.stages.push_back(std::move(stages_[stage]));
    }
    std::ranges::stable_sort(groups, {}, &ParallelLoop::phase);
    return groups;
  }

private:
  // A group is known by its latest stage.
  void add(int stage) {
    int phase = 0;
    std::set<int> sources;
    for (const BufferId buffer : stages_[stage].reads()) {
      for (const int writer : writers_[buffer]) {
        sources.insert(leaders_[writer]);
        phase = std::max(phase, phases_[leaders_[writer]]);
      }
    }
    std::erase_if(sources, [&](int leader) { return phases_[leader] < phase; });
    leaders_.push_back(stage);
    phases_.push_back(phase);
    members_.push_back({stage});
    if (!sources.empty() && (stages_[stage].leads || !merge(stage, sources, none)))
      ++phases_[stage];
    if (order_ == Order::Streams) merge_with_other_pieces(stage);
    for (const BufferId buffer : stages_[stage].writes()) writers_[buffer].push_back(stage);
  }

  bool merge(int leader, const std::set<int>& others, BufferId pieced) {
    Members all = members_[leader];
    for (const int other : others)
      all.insert(all.end(), members_[other].begin(), members_[other].end());
    std::ranges::sort(all);
    if (!stitch(all, pieced)) return false;
    for (const int other : others) members_[other].clear();
    for (const int member : all) leaders_[member] = leader;
    members_[leader] = std::move(all);
    return true;
  }

  bool only_stores(int leader) const {
    return std::ranges::all_of(members_[leader], [&](int member) {
      const Stage& stage = stages_[member];
      return std::holds_alternative<LoopNest>(stage.form) && stage.serial == 0 &&
             stage.overwrites == none && !stage.has(Statement::Kind::Update);
    });
  }

  void merge_with_other_pieces(int stage) {
    const std::vector<BufferId> written = stages_[stage].writes();
    if (written.size() != 1 || writers_[written[0]].empty()) return;
    const int other = leaders_[writers_[written[0]].back()];
    if (phases_[other] == phases_[stage] && only_stores(other) && only_stores(stage))
      merge(stage, {other}, written[0]);
  }

  bool only_tables_before_last(const Members& members) const {
    const int64_t last = typical(stages_[members.back()].iterations());
    return std::ranges::all_of(std::span(members).first(members.size() - 1), [&](int member) {
      return typical(stages_[member].iterations()) <= std::min(max_table, last / max_table);
    });
  }

  // Tries each run of neighbouring loops of the last stage as the rows, and keeps the most rows.
  // `pieced` is a buffer whose rows they fill together, or none.
  bool stitch(const Members& members, BufferId pieced) {
    if (members.size() > max_group_stages || stages_[members.back()].split_var != none)
      return false;
    std::vector<const Stage*> stages;
    for (const int member : members) {
      if (stages_[member].sort() || stages_[member].attention()) return false;
      stages.push_back(&stages_[member]);
    }
    const std::function<bool(Extent)> suits = rule_(stages);
    std::set<BufferId> passed = passed_within(members);
    const Stage& last = stages_[members.back()];
    std::map<int, Outer> best;
    int64_t most_rows = 1;
    if (pieced != none) {
      passed.insert(pieced);
      for (const Stage* stage : stages) most_rows += stage->iterations().hint() / max_pieced_row;
    }
    for (const Stage* stage : stages) {
      if (stage->leads)
        most_rows = std::max(most_rows, stage->body.space.iterations(stage->outer).hint() - 1);
    }
    const bool keeps_order =
        pieced != none || (order_ == Order::Streams && only_tables_before_last(members));
    for (auto first = last.loops.begin(); first != last.loops.end(); ++first) {
      if (keeps_order && first != last.loops.begin()) break;
      for (auto end = last.loops.end(); end != first; --end) {
        const Outer outer(first, end);
        const Extent rows = last.body.space.iterations(outer);
        if (rows.hint() <= most_rows || !suits(rows)) continue;
        std::map<int, Outer> found{{members.back(), outer}};
        if (!spread(members, passed, rows, found)) continue;
        most_rows = rows.hint();
        best = std::move(found);
      }
    }
    if (best.empty() && (pieced != none || !suits(1))) return false;
    for (const int member : members) stages_[member].outer = best[member];
    return true;
  }

  std::set<BufferId> passed_within(const Members& members) const {
    std::set<BufferId> written;
    std::set<BufferId> passed;
    for (const int member : members) {
      for (const BufferId buffer : stages_[member].reads()) {
        if (written.contains(buffer)) passed.insert(buffer);
      }
      for (const BufferId buffer : stages_[member].writes()) written.insert(buffer);
    }
    return passed;
  }

  // No serial loop can count rows, and neither can loops that cut memory into short runs.
  static bool can_be_outer(const Stage& stage, const Outer& outer, VarSet whole) {
    Extent after = stage.product() ? min_contiguous_run : 1;
    Extent before = 1;
    size_t seen = 0;
    for (const AtomId var : stage.loops) {
      if (std::ranges::count(outer, var) == 0) {
        (seen == outer.size() ? after : before) *= stage.extent(var);
        continue;
      }
      if ((stage.body.space[var].vars & whole) != 0) return false;
      ++seen;
    }
    return seen == outer.size() && (before == 1 || typical(after) >= min_contiguous_run);
  }

  // Follows the buffers from the stages whose rows are known to the others, until all agree.
  bool spread(const Members& members, const std::set<BufferId>& passed, Extent rows,
              std::map<int, Outer>& found) {
    std::map<BufferId, Extent> strides;
    std::set<int> settled;
    for (size_t before = members.size(); settled.size() != before;) {
      before = settled.size();
      for (const int member : Members(members.rbegin(), members.rend())) {
        if (settled.contains(member)) continue;
        Stage& stage = stages_[member];
        IndexSpace& space = stage.body.space;
        bool agrees = true;
        Stage::each_access(stage, [&](BufferId buffer, const AffineExpr& offset) {
          if (found.contains(member) || !strides.contains(buffer) || !agrees) return;
          std::optional<Outer> outer = slice_vars(space, offset, strides[buffer], rows);
          agrees = outer.has_value();
          if (agrees) found[member] = std::move(*outer);
        });
        if (!agrees) return false;
        if (!found.contains(member)) continue;
        agrees = can_be_outer(stage, found[member], whole_[member]);
        Stage::each_access(stage, [&](BufferId buffer, const AffineExpr& offset) {
          if (!agrees || !passed.contains(buffer)) return;
          const Extent stride = row_stride(space, found[member], offset);
          agrees = stride != 0 && strides.emplace(buffer, stride).first->second == stride;
        });
        if (!agrees) return false;
        settled.insert(member);
      }
      if (settled.size() == members.size()) return true;
    }
    return false;
  }

  std::vector<Stage> stages_;
  const StitchRule& rule_;
  Order order_;
  std::vector<VarSet> whole_;  // By stage.
  std::map<BufferId, std::vector<int>> writers_;
  // These three are by stage; the last two count only for leaders.
  std::vector<int> leaders_;
  std::vector<int> phases_;
  std::vector<Members> members_;
};

}  // namespace

std::vector<ParallelLoop> group_stages(std::vector<Stage> stages, const StitchRule& rule,
                                       const WholeLoops& whole_loops, Order order) {
  return Grouper(std::move(stages), rule, whole_loops, order).group();
}

}  // namespace fusewright::lowering
