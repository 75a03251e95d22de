#include "schedule/kernel.hpp"

#include "lowering/ir/describe.hpp"

namespace fusewright::cpu {
namespace {

std::string describe(const ScheduledStage& stage) {
  std::string remarks;
  if (stage.tile_start != none) remarks += text("; tile at i", stage.tile_start);
  if (stage.vector_var != none) remarks += text("; ", stage.lanes, " lanes of i", stage.vector_var);
  if (stage.transposed_var != none) remarks += text("; transposing i", stage.transposed_var);
  std::string out = lowering::describe(stage, remarks);
  if (const Blocks& blocks = stage.blocks; stage.product()) {
    out += text("    into b", blocks.tile, " in blocks ",
                Ints{blocks.block_m, blocks.block_n, blocks.block_k}, ", tiles ",
                Ints{blocks.tile_rows, blocks.panel_width},
                blocks.left_copy == none ? "" : text(", left copied to b", blocks.left_copy), '\n');
  }
  for (const FissionedLoop& loop : stage.fissioned) {
    out += text("    fissioned ", Ints(loop.computed.begin(), loop.computed.end()),
                loop.begins == none ? "" : text(", and half of %", loop.begins), '\n');
  }
  for (const auto& [buffer, offset] : stage.prefetches) {
    out += text("    prefetch b", buffer, '[', lowering::describe(stage, offset), "]\n");
  }
  return out;
}

}  // namespace

std::vector<BufferId> ScheduledStage::buffers() const {
  std::vector<BufferId> touched;
  each_access(*this, [&](BufferId buffer, const AffineExpr&) { touched.push_back(buffer); });
  if (blocks.tile != none) touched.push_back(blocks.tile);
  if (blocks.left_copy != none) touched.push_back(blocks.left_copy);
  return touched;
}

std::string describe(const Kernel& kernel) {
  std::string out;
  for (BufferId id = 0; id < std::ssize(kernel.buffers); ++id) {
    const auto offset = kernel.scratch_offsets.find(id);
    out += text(lowering::describe(kernel.buffers[id], id),
                offset != kernel.scratch_offsets.end() ? text(" at ", offset->second) : "",
                kernel.non_temporal.contains(id) ? ", non-temporal" : "", '\n');
  }
  for (const TaskLoop& group : kernel.groups) {
    out += text("phase ", group.phase, ": ", group.rows, " rows in runs of ", group.inner_extent,
                ", tiles of ", group.tile, ", ", group.chunks, " chunks\n");
    for (const ScheduledStage& stage : group.stages) out += describe(stage);
  }
  return out;
}

}  // namespace fusewright::cpu
