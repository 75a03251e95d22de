#include "schedule/memory_hints.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "schedule/jam.hpp"

namespace fusewright::cpu {
namespace {

bool is_worth_fetching(const Buffer& buffer, const ScheduledStage& stage,
                       const Hardware& hardware) {
  return buffer.kind != Buffer::Kind::OnChip && buffer.bytes().hint() >= hardware.l2_bytes &&
         stage.lanes * bytes_of(buffer.dtype) >= cache_line;
}

// Each iteration's position among all of the stage's, if it runs in that order and in whole lines.
std::optional<AffineExpr> iteration_number(const ScheduledStage& stage) {
  if (stage.outer.empty() || stage.product() || stage.attention() || stage.transposed_var != none ||
      stage.loops.front() != stage.outer.back() || stage.loops.back() != stage.vector_var) {
    return std::nullopt;
  }
  std::vector<AtomId> vars(stage.outer.begin(), stage.outer.end() - 1);
  vars.insert(vars.end(), stage.loops.begin(), stage.loops.end());
  return stage.body.space.count(vars);
}

// What the first stage brings in and the busiest reads again, the busiest fetches for the next
// task.
void prefetch_reread(const TaskLoop& group, ScheduledStage& busiest,
                     const std::vector<Buffer>& buffers, const Hardware& hardware) {
  if (&busiest == &group.stages.front()) return;
  const std::vector<BufferId> first_reads = group.stages.front().reads();
  ScheduledStage::each_access(busiest, [&](BufferId id, const AffineExpr& offset) {
    const Extent row = offset.scale_of(busiest.outer.back());
    if (row.hint() > 0 && offset.scale_of(busiest.vector_var) == 1 &&
        std::ranges::count(first_reads, id) > 0 &&
        is_worth_fetching(buffers[id], busiest, hardware) &&
        busiest.body.space.lane_stride(offset, busiest.vector_var, busiest.lanes) == 1) {
      busiest.prefetches.emplace_back(id, offset + row * group.tile);
    }
  });
}

// The first stage waits for memory anyway, so it must be by far the busiest to count as that.
ScheduledStage& busiest_stage(TaskLoop& group) {
  return *std::ranges::max_element(group.stages, {}, [&](const ScheduledStage& stage) {
    return stage.cycles * (&stage == group.stages.data() ? 0.5 : 1);
  });
}

// Stitched stages take turns at memory and at arithmetic. So that the two overlap, the stage with
// the most arithmetic fetches what the stages before it need next, and those after it now.
void add_prefetches(TaskLoop& group, const Kernel& kernel, const Hardware& hardware) {
  const std::vector<Buffer>& buffers = kernel.buffers;
  if (group.stages.size() == 1) return;
  ScheduledStage& busiest = busiest_stage(group);
  const std::optional<AffineExpr> now = iteration_number(busiest);
  if (!now) return;
  prefetch_reread(group, busiest, buffers, hardware);
  const Extent task = *exact_quotient(busiest.iterations(), group.rows) * group.tile;
  const std::vector<BufferId> own = busiest.reads();
  std::set<BufferId> seen(own.begin(), own.end());
  for (const ScheduledStage& stage : group.stages) {
    const std::optional<AffineExpr> position = iteration_number(stage);
    if (!position || stage.iterations() != busiest.iterations()) continue;
    const std::vector<BufferId> written = stage.writes();
    ScheduledStage::each_access(stage, [&](BufferId id, const AffineExpr& offset) {
      const int64_t element = bytes_of(buffers[id].dtype);
      const bool is_written = std::ranges::count(written, id) > 0;
      if (offset != *position || !is_worth_fetching(buffers[id], busiest, hardware) ||
          (is_written && kernel.non_temporal.contains(id)) ||
          task.hint() * element > hardware.l2_bytes / 2 || !seen.insert(id).second ||
          &stage == &busiest) {
        return;
      }
      busiest.prefetches.push_back({id, *now + (&stage < &busiest ? task : 0)});
    });
  }
}

// Where a gather would read if it took the elements of its row in order.
AffineExpr along_row(const ScheduledStage& stage, AffineExpr offset) {
  const IndexSpace& space = stage.body.space;
  std::erase_if(offset.terms, [&](const Term& term) {
    return (space[term.atom].vars & space[stage.vector_var].vars) != 0;
  });
  return offset + AffineExpr::of(stage.vector_var);
}

// In elements. The copies of a jam work on several rows at once, and short ones must fetch for the
// next block rather than for each other.
int64_t distance_ahead(const ScheduledStage& stage, const AffineExpr& offset, DType dtype) {
  const int64_t usual = prefetch_distance / bytes_of(dtype);
  if (stage.has(Statement::Kind::Store)) return usual * std::max(stage.jam.copies / 2, 1);
  const int64_t row = stage.jam.var == none ? 0 : offset.scale_of(stage.jam.var).hint();
  const bool sums_rows = stage.is_serial(stage.vector_var) && row < 2 * usual;
  return sums_rows ? std::max(usual, row * stage.jam.copies) : usual;
}

// The processor's own prefetcher keeps too few lines in flight, and starts afresh on each row.
void prefetch_ahead(TaskLoop& group, const Kernel& kernel, const Hardware& hardware) {
  const std::vector<Buffer>& buffers = kernel.buffers;
  std::set<BufferId> near;
  for (const ScheduledStage& stage : group.stages) {
    for (const auto& [id, offset] : stage.prefetches) near.insert(id);
  }
  for (ScheduledStage& stage : group.stages) {
    if (stage.product() || stage.transposed_var != none || stage.vector_var == none ||
        stage.loops.back() != stage.vector_var) {
      continue;
    }
    std::map<BufferId, AffineExpr> brought;
    int64_t bytes = 0;
    ScheduledStage::each_access(stage, [&](BufferId id, const AffineExpr& offset) {
      const Buffer& buffer = buffers[id];
      if (gathers_from_row(stage.body, offset, stage.vector_var) &&
          is_worth_fetching(buffer, stage, hardware)) {
        brought.emplace(id, along_row(stage, offset));
      }
      if (near.contains(id) || kernel.non_temporal.contains(id) ||
          !is_worth_fetching(buffer, stage, hardware) ||
          stage.body.space.lane_stride(offset, stage.vector_var, stage.lanes) != 1 ||
          !stage.body.is_plain(offset)) {
        return;
      }
      if (brought.emplace(id, offset).second) bytes += buffer.bytes().hint();
    });
    // Several streams from main memory already keep it busy.
    if (brought.size() > 2 && bytes > hardware.l3_bytes) continue;
    for (const auto& [id, offset] : brought) {
      stage.prefetches.emplace_back(id, offset + distance_ahead(stage, offset, buffers[id].dtype));
      if (buffers[id].bytes().hint() / group.tasks().hint() <= hardware.l2_bytes / 2)
        near.insert(id);
    }
  }
}

// A jam reads a few lines each from many pixels, in an order that the processor cannot foresee. So
// each result fetches its share of what follows all that its row reads.
void prefetch_next_row(ScheduledStage& stage, const Kernel& kernel, const Hardware& hardware) {
  if (stage.outer.empty() || stage.loops[0] == stage.vector_var) return;
  const IndexSpace& space = stage.body.space;
  const auto within_row = [&](AffineExpr offset) {
    std::erase_if(offset.terms, [&](const Term& term) {
      return term.atom == stage.tile_start || std::ranges::count(stage.outer, term.atom) > 0;
    });
    return offset;
  };
  const AffineExpr place = within_row(stage.statements[0].offset);
  const int64_t results = typical(space.range(place).high + 1);
  for (const ExprId id : stage.live.exprs) {
    const Expr& load = stage.body[id];
    if (load.kind != Expr::Kind::Load || !stage.body.is_plain(load.index)) continue;
    const Buffer& buffer = kernel.buffers[load.buffer];
    const int64_t row = typical(load.index.scale_of(stage.outer.back()));
    if (buffer.kind == Buffer::Kind::OnChip ||
        typical(buffer.bytes()) < 3 * hardware.cores * hardware.l2_bytes / 2 || 2 * row < results ||
        row * bytes_of(buffer.dtype) > hardware.l2_bytes / 4) {
      continue;
    }
    const int64_t share = std::max<int64_t>((row + results / 2) / results, 1);
    if (share > max_fetched_for_each_result) continue;
    const AffineExpr read = within_row(load.index);
    const AffineExpr next = load.index - read + (space.range(read).high + 1) + place * share;
    for (int64_t extra = 0; extra < share * stage.lanes;
         extra += cache_line / bytes_of(buffer.dtype))
      stage.result_prefetches.emplace_back(load.buffer, next + extra);
  }
}

void prefetch_epilogue(ScheduledStage& stage, const Kernel& kernel, const Hardware& hardware) {
  const Product& product = *stage.product();
  const IndexSpace& space = stage.body.space;
  auto& fetched = stage.blocks.fetched;
  if (stage.extent(product.m).number().value_or(INT64_MAX) < 2 * stage.blocks.tile_rows) return;
  ScheduledStage::each_access(stage, [&](BufferId id, const AffineExpr& offset) {
    const Buffer& buffer = kernel.buffers[id];
    const bool is_large = buffer.bytes().number().value_or(INT64_MAX) >= hardware.l2_bytes / 2;
    if (is_large && buffer.kind != Buffer::Kind::OnChip && !kernel.non_temporal.contains(id) &&
        (space.vars(offset) & space[product.m].vars) != 0 && space.separates(offset, product.m) &&
        space.lane_stride(offset, product.n, cache_line / 4) == 1 && stage.body.is_plain(offset) &&
        fetched.size() < max_fetched_streams) {
      fetched.emplace_back(id, offset);
    }
  });
}

void choose_non_temporal(Kernel& kernel, const Hardware& hardware,
                         const std::vector<int>& updating) {
  std::map<BufferId, bool> is_read;
  for (const TaskLoop& group : kernel.groups) {
    for (const ScheduledStage& stage : group.stages) {
      for (const BufferId id : stage.writes()) is_read.emplace(id, false);
      for (const BufferId id : stage.reads()) {
        const bool updates_little =
            stage.has(Statement::Kind::Update) &&
            stage.iterations().hint() < kernel.buffers[id].elements.hint() / 8;
        is_read[id] |= !updates_little;
      }
    }
  }
  int64_t bytes = 0;
  for (const auto& [id, read] : is_read) bytes += kernel.buffers[id].bytes().hint();
  // When the data cannot all stay in the cache, results that go round it need not be read first,
  // and leave the room to the operands.
  if (bytes <= hardware.l3_bytes * 2 / 3) return;
  for (const TaskLoop& group : kernel.groups) {
    for (const ScheduledStage& stage : group.stages) {
      // A transposing stage has no prefetches to fall back on.
      if (!hardware.streams && stage.transposed_var == none) continue;
      int streams = 0;
      for (const BufferId id : stage.writes()) {
        const Buffer& buffer = kernel.buffers[id];
        if (buffer.kind == Buffer::Kind::Output && !is_read[id] &&
            !kernel.non_temporal.contains(id) && buffer.bytes().hint() > hardware.l3_bytes / 8 &&
            std::ranges::count(updating, buffer.position) == 0) {
          if (++streams <= max_streams) kernel.non_temporal.insert(id);
        }
      }
    }
  }
}

}  // namespace

void add_memory_hints(Kernel& kernel, const Hardware& hardware, const std::vector<int>& updating) {
  choose_non_temporal(kernel, hardware, updating);
  for (TaskLoop& group : kernel.groups) {
    add_prefetches(group, kernel, hardware);
    prefetch_ahead(group, kernel, hardware);
    for (ScheduledStage& stage : group.stages) {
      if (stage.product()) prefetch_epilogue(stage, kernel, hardware);
      if (stage.sequel) prefetch_next_row(stage, kernel, hardware);
    }
  }
}

}  // namespace fusewright::cpu
