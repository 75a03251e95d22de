// Where the values that pass between the stages of a stitched group live.
#include <algorithm>

#include "schedule/rows.hpp"

namespace fusewright::cuda {
namespace {

struct Access {
  size_t stage;
  AffineExpr* offset;
  bool is_write;
  bool is_guarded;
};

using Accesses = std::vector<Access>;

class Placer {
public:
  Placer(lowering::ParallelLoop& group, Mapping& mapping, int threads)
      : group_(group),
        mapping_(mapping),
        teams_(std::get<RowMapping>(mapping.how)),
        threads_(threads),
        // A multiprocessor has 64 Ki registers, and the arithmetic needs its share of them.
        spare_registers_(threads > 512 ? 16 : 64) {}

  std::map<BufferId, Accesses> accesses() const {
    std::map<BufferId, Accesses> found;
    for (size_t i = 0; i < group_.stages.size(); ++i) {
      Stage& stage = group_.stages[i];
      for (const ExprId id : stage.live.exprs) {
        Expr& expr = stage.body[id];
        if (expr.kind != Expr::Kind::Load) continue;
        found[expr.buffer].push_back({i, &expr.index, false, expr.guard != none});
      }
      for (Statement& statement : stage.statements) {
        found[statement.buffer].push_back({i, &statement.offset, true, false});
      }
    }
    return found;
  }

  // One value for each row, which every thread of the team computes or is told.
  bool keep_scalar(BufferId id, const Accesses& uses) {
    const Nest& writer = teams_.nests[uses[0].stage];
    const Stage& stage = group_.stages[uses[0].stage];
    const bool is_known_to_all =
        writer.in_order.vars.empty() &&
        (writer.thread_loop.vars.empty() || stage.is_serial(writer.thread_loop.vars[0]));
    const auto is_by_row = [&](const Access& use) { return *use.offset == row_of(use); };
    if (!uses[0].is_write || !is_known_to_all || !std::ranges::all_of(uses, is_by_row))
      return false;
    teams_.in_registers[id] = 0;
    return true;
  }

  // Elements that the same thread meets at the same step of each stage.
  bool keep_in_registers(BufferId id, const Buffer& buffer, const Accesses& uses) {
    const FusedLoop& first = teams_.nests[uses[0].stage].thread_loop;
    for (const Access& use : uses) {
      const Nest& nest = teams_.nests[use.stage];
      const AffineExpr own = row_of(use) * (first.steps * first.lanes) +
                             group_.stages[use.stage].body.space.count(nest.thread_loop.vars);
      if (use.is_guarded || *use.offset != own || !nest.in_order.vars.empty() ||
          nest.thread_loop.vars.empty() || nest.thread_loop.steps != first.steps ||
          nest.thread_loop.lanes != first.lanes || nest.ragged_start) {
        return false;
      }
    }
    const int64_t most = first.steps.most();
    if (most > max_unrolled_steps * teams_.threads_per_row) return false;
    const int64_t steps = ceil_div(most, teams_.threads_per_row);
    const int64_t registers = steps * first.lanes * ceil_div(bytes_of(buffer.dtype), 4);
    if (registers > spare_registers_) return false;
    spare_registers_ -= registers;
    teams_.in_registers[id] = steps * first.lanes;
    for (const Access& use : uses) teams_.nests[use.stage].unrolled_steps = steps;
    return true;
  }

  // Makes the offsets count from the start of the row.
  bool keep_in_shared(BufferId id, const Buffer& buffer, const Accesses& uses) {
    const std::optional<Extent> share =
        lowering::exact_quotient(buffer.elements, teams_.nests[0].row.steps);
    if (!share || !share->number()) return false;
    const int64_t slice = share->hint();
    const int64_t bytes = lowering::round_up(
        slice * bytes_of(buffer.dtype) * (threads_ / teams_.threads_per_row), 16);
    if (mapping_.shared_bytes + bytes > max_shared_bytes) return false;
    for (const Access& use : uses) {
      const auto range =
          group_.stages[use.stage].body.space.range(*use.offset - row_of(use) * slice);
      if (!surely_at_most(0, range.low) || !surely_at_most(range.high, slice - 1)) return false;
    }
    // Offsets are tested for alignment without the row, so rows must not spoil that.
    for (const Access& use : uses) {
      if (slice % teams_.nests[use.stage].thread_loop.lanes != 0) return false;
    }
    for (const Access& use : uses) *use.offset = *use.offset - row_of(use) * slice;
    teams_.in_shared[id] = mapping_.shared_bytes;
    mapping_.shared_bytes += bytes;
    return true;
  }

private:
  AffineExpr row_of(const Access& use) const {
    return group_.stages[use.stage].body.space.count(teams_.nests[use.stage].row.vars);
  }

  lowering::ParallelLoop& group_;
  Mapping& mapping_;
  RowMapping& teams_;
  int threads_;
  int64_t spare_registers_;
};

}  // namespace

void keep_on_chip(lowering::ParallelLoop& group, Mapping& mapping, std::vector<Buffer>& buffers,
                  const std::vector<int>& users, int threads) {
  Placer placer(group, mapping, threads);
  const Extent rows = std::get<RowMapping>(mapping.how).nests[0].row.steps;
  const std::map<BufferId, Accesses> accesses = placer.accesses();
  // What is computed here comes first, since an operand can always be read again.
  for (const bool is_computed : {true, false}) {
    for (const auto& [id, uses] : accesses) {
      const auto writes = std::ranges::count(uses, true, &Access::is_write);
      if ((writes > 0) != is_computed || uses.front().stage == uses.back().stage) continue;
      Buffer& buffer = buffers[id];
      const bool is_private = buffer.kind == Buffer::Kind::Global && users[id] == 1;
      const bool is_kept = (writes <= 1 && (placer.keep_scalar(id, uses) ||
                                            placer.keep_in_registers(id, buffer, uses))) ||
                           (is_private && placer.keep_in_shared(id, buffer, uses));
      if (!is_kept || !is_private) continue;
      buffer.kind = Buffer::Kind::OnChip;
      buffer.elements = lowering::exact_quotient(buffer.elements, rows).value_or(1);
    }
  }
}

}  // namespace fusewright::cuda
