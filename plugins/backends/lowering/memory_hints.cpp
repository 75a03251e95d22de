#include "lowering/memory_hints.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace fusewright::lowering {
namespace {

constexpr int64_t cache_line = 64;
constexpr int max_streams = 2;  // In one loop. More of them wait for write-combining buffers.
constexpr int64_t page = 4096;
constexpr int64_t prefetched_rows = 4;
constexpr int64_t prefetch_distance = 2048;  // In bytes.

bool is_worth_fetching(const Buffer& buffer, const Stage& stage, const Hardware& hardware) {
  return buffer.kind != Buffer::Kind::Local && buffer.bytes() >= hardware.l2_bytes &&
         stage.lanes * bytes_of(buffer.dtype) >= cache_line;
}

// Each iteration's position among all of the stage's, if it runs in that order and in whole lines.
std::optional<Index> iteration_number(const Stage& stage) {
  if (stage.outer.empty() || stage.contraction || stage.transposed_var != none ||
      stage.loops.front() != stage.outer.back() || stage.loops.back() != stage.vector_var) {
    return std::nullopt;
  }
  std::vector<AtomId> vars(stage.outer.begin(), stage.outer.end() - 1);
  vars.insert(vars.end(), stage.loops.begin(), stage.loops.end());
  return stage.body.space.count(vars);
}

// What the first stage brings in and the busiest reads again, the busiest fetches for the next
// task.
void prefetch_reread(const Group& group, Stage& busiest, const std::vector<Buffer>& buffers,
                     const Hardware& hardware) {
  if (&busiest == &group.stages.front()) return;
  const std::vector<BufferId> first_reads = group.stages.front().reads();
  Stage::each_access(busiest, [&](BufferId id, const Index& offset) {
    const int64_t row = offset.scale_of(busiest.outer.back());
    if (row > 0 && offset.scale_of(busiest.vector_var) == 1 &&
        std::ranges::count(first_reads, id) > 0 &&
        is_worth_fetching(buffers[id], busiest, hardware) &&
        busiest.body.space.lane_stride(offset, busiest.vector_var, busiest.lanes) == 1) {
      busiest.prefetches.emplace_back(id, offset + row * group.tile);
    }
  });
}

// Stitched stages take turns at memory and at arithmetic. So that the two overlap, the stage with
// the most arithmetic fetches what the stages before it need next, and those after it now.
void add_prefetches(Group& group, const std::vector<Buffer>& buffers, const Hardware& hardware) {
  Stage& busiest = *std::ranges::max_element(group.stages, {}, &Stage::cycles);
  const std::optional<Index> now = iteration_number(busiest);
  if (group.stages.size() == 1 || !now) return;
  prefetch_reread(group, busiest, buffers, hardware);
  const int64_t task = busiest.iterations() / group.rows * group.tile;
  const std::vector<BufferId> own = busiest.reads();
  std::set<BufferId> seen(own.begin(), own.end());
  for (const Stage& stage : group.stages) {
    const std::optional<Index> position = iteration_number(stage);
    if (!position || stage.iterations() != busiest.iterations()) continue;
    const std::vector<BufferId> written = stage.writes();
    Stage::each_access(stage, [&](BufferId id, const Index& offset) {
      const int64_t element = bytes_of(buffers[id].dtype);
      const bool is_written = std::ranges::count(written, id) > 0;
      if (offset != *position || !is_worth_fetching(buffers[id], busiest, hardware) ||
          (is_written && buffers[id].streams) || task * element > hardware.l2_bytes / 2 ||
          !seen.insert(id).second || &stage == &busiest) {
        return;
      }
      busiest.prefetches.push_back({id, *now + (&stage < &busiest ? task : 0)});
    });
  }
}

// The processor's own prefetcher keeps too few lines in flight, and starts afresh on each row.
void prefetch_ahead(Group& group, const std::vector<Buffer>& buffers, const Hardware& hardware) {
  std::set<BufferId> near;
  for (const Stage& stage : group.stages) {
    for (const auto& [id, offset] : stage.prefetches) near.insert(id);
  }
  for (Stage& stage : group.stages) {
    if (stage.contraction || stage.transposed_var != none || stage.vector_var == none ||
        stage.loops.back() != stage.vector_var) {
      continue;
    }
    std::map<BufferId, Index> brought;
    int64_t bytes = 0;
    Stage::each_access(stage, [&](BufferId id, const Index& offset) {
      const Buffer& buffer = buffers[id];
      if (near.contains(id) || buffer.streams || !is_worth_fetching(buffer, stage, hardware) ||
          stage.body.space.lane_stride(offset, stage.vector_var, stage.lanes) != 1 ||
          !stage.body.is_plain(offset)) {
        return;
      }
      if (brought.emplace(id, offset).second) bytes += buffer.bytes();
    });
    // Several streams from main memory already keep it busy.
    if (brought.size() > 2 && bytes > hardware.l3_bytes) continue;
    for (const auto& [id, offset] : brought) {
      stage.prefetches.emplace_back(id, offset + prefetch_distance / bytes_of(buffers[id].dtype));
      if (buffers[id].bytes() / group.tasks() <= hardware.l2_bytes / 2) near.insert(id);
    }
  }
}

// Rows of a block that lie pages apart are too short for the processor to see a stream in.
void prefetch_epilogue(Stage& stage, const std::vector<Buffer>& buffers, const Hardware& hardware) {
  Stage::each_access(stage, [&](BufferId id, const Index& offset) {
    const Buffer& buffer = buffers[id];
    const int64_t row = offset.scale_of(stage.contraction->row);
    if (row * bytes_of(buffer.dtype) >= page && buffer.bytes() >= 4 * hardware.l2_bytes &&
        !buffer.streams && offset.scale_of(stage.vector_var) == 1 && stage.body.is_plain(offset)) {
      stage.prefetches.emplace_back(id, offset + row * prefetched_rows);
    }
  });
}

void choose_streams(Kernel& kernel, const Hardware& hardware, const std::vector<int>& updating) {
  std::map<BufferId, bool> is_read;
  for (const Group& group : kernel.groups) {
    for (const Stage& stage : group.stages) {
      for (const BufferId id : stage.writes()) is_read.emplace(id, false);
      for (const BufferId id : stage.reads()) is_read[id] = true;
    }
  }
  int64_t bytes = 0;
  for (const auto& [id, read] : is_read) bytes += kernel.buffers[id].bytes();
  // When the data cannot all stay in the cache, results that go round it need not be read first,
  // and leave the room to the operands.
  if (bytes <= hardware.l3_bytes * 2 / 3) return;
  for (const Group& group : kernel.groups) {
    for (const Stage& stage : group.stages) {
      int streams = 0;
      for (const BufferId id : stage.writes()) {
        Buffer& buffer = kernel.buffers[id];
        if (buffer.kind == Buffer::Kind::Output && !is_read[id] && !buffer.streams &&
            buffer.bytes() > hardware.l3_bytes / 8 &&
            std::ranges::count(updating, buffer.position) == 0) {
          buffer.streams = ++streams <= max_streams;
        }
      }
    }
  }
}

}  // namespace

void add_memory_hints(Kernel& kernel, const LoweringOptions& options) {
  const Hardware& hardware = options.hardware;
  choose_streams(kernel, hardware, options.updating);
  for (Group& group : kernel.groups) {
    add_prefetches(group, kernel.buffers, hardware);
    prefetch_ahead(group, kernel.buffers, hardware);
    for (Stage& stage : group.stages) {
      if (stage.contraction) prefetch_epilogue(stage, kernel.buffers, hardware);
    }
  }
}

}  // namespace fusewright::lowering
