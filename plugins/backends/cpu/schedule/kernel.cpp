#include "schedule/kernel.hpp"

#include <algorithm>

#include "lowering/ir/describe.hpp"

namespace fusewright::cpu {
namespace {

std::string describe(const ScheduledStage& stage) {
  std::string remarks;
  if (stage.tile_start != none) remarks += text("; tile at i", stage.tile_start);
  if (stage.vector_var != none) remarks += text("; ", stage.lanes, " lanes of i", stage.vector_var);
  if (stage.transposed_var != none) remarks += text("; transposing i", stage.transposed_var);
  const Jam& jam = stage.jam;
  if (jam.var != none) remarks += text("; jamming ", jam.copies, " of i", jam.var);
  if (jam.unrolled != none) {
    remarks += text("; unrolling i", jam.unrolled, " in the order ",
                    Ints{jam.order.copy_weight, jam.order.step_weight});
  }
  for (const size_t sum : stage.wide_sums) remarks += text("; statement ", sum, " sums in float64");
  std::string out = lowering::describe(stage, remarks);
  if (const Blocks& blocks = stage.blocks; stage.product()) {
    out += text("    into b", blocks.tile, " in blocks ",
                spelled(Extents{blocks.block_m, blocks.block_n, blocks.block_k}), ", tiles ",
                Ints{blocks.tile_rows, blocks.panel_width},
                blocks.last_panel_width == 0 ? "" : text(", last ", blocks.last_panel_width),
                blocks.banks == 1 ? "" : text(", ", blocks.banks, " banks"),
                blocks.in_registers == none ? "" : ", finished in registers",
                blocks.left_copy == none ? "" : text(", left copied to b", blocks.left_copy),
                blocks.patches == none ? "" : text(", edges copied to b", blocks.patches),
                blocks.unpacked == none ? "" : text(", unpacked to b", blocks.unpacked), "; ",
                blocks.method, '\n');
    for (const auto& [buffer, offset] : blocks.fetched)
      out += text("    tiles fetch b", buffer, '[', lowering::describe(stage, offset), "]\n");
    if (blocks.narrow) out += text("    ", blocks.narrow->describe(), '\n');
  }
  if (const KeyBlocks& blocks = stage.key_blocks; stage.attention()) {
    out += text("    in b", blocks.workspace, blocks.has_few_rows ? ", few rows" : "", ", blocks ",
                Ints{blocks.rows, blocks.keys}, blocks.skips ? ", skipping hidden ones" : "",
                blocks.sharers == none ? "" : text(", sharing keys along i", blocks.sharers));
    for (const ExprId mask : blocks.transposed) out += text(", transposing %", mask);
    out += '\n';
  }
  for (const FissionedLoop& loop : stage.fissioned) {
    out += text("    fissioned ", Ints(loop.computed.begin(), loop.computed.end()),
                loop.begins == none ? "" : text(", and half of %", loop.begins), '\n');
  }
  for (const auto& [buffer, offset] : stage.prefetches) {
    out += text("    prefetch b", buffer, '[', lowering::describe(stage, offset), "]\n");
  }
  for (const auto& [buffer, offset] : stage.result_prefetches)
    out += text("    each result fetches b", buffer, '[', lowering::describe(stage, offset), "]\n");
  if (stage.sequel) {
    out += "    the next stage takes the sums in registers";
    for (const auto& [var, value] : stage.sequel->loops)
      out += text(", i", var, " at ", lowering::describe(stage, value));
    out += '\n';
  }
  return out;
}

}  // namespace

std::vector<BufferId> ScheduledStage::buffers() const {
  std::vector<BufferId> touched;
  each_access(*this, [&](BufferId buffer, const AffineExpr&) { touched.push_back(buffer); });
  for (const ExprId id : live.exprs) {
    if (body[id].kind == Expr::Kind::Lookup) touched.push_back(body[id].buffer);
  }
  if (blocks.tile != none) touched.push_back(blocks.tile);
  if (blocks.left_copy != none) touched.push_back(blocks.left_copy);
  if (blocks.patches != none) touched.push_back(blocks.patches);
  if (blocks.unpacked != none) touched.push_back(blocks.unpacked);
  if (key_blocks.workspace != none) touched.push_back(key_blocks.workspace);
  return touched;
}

size_t ScheduledStage::accumulator_level(const Statement& statement) const {
  if (statement.kind == Statement::Kind::Reduce || statement.kind == Statement::Kind::Scan) {
    return std::ranges::find_if(loops, [&](AtomId var) { return is_serial(var); }) - loops.begin();
  }
  const bool in_registers = statement.kind == Statement::Kind::SplitReduce && !loops.empty() &&
                            statement.offset.scale_of(loops.back()) == 0;
  return in_registers ? loops.size() - 1 : SIZE_MAX;
}

std::string describe(const Kernel& kernel) {
  std::string out;
  for (BufferId id = 0; id < std::ssize(kernel.buffers); ++id) {
    const auto offset = kernel.scratch_offsets.find(id);
    out += text(lowering::describe(kernel.buffers[id], id),
                offset != kernel.scratch_offsets.end() ? text(" at ", spelled(offset->second)) : "",
                kernel.non_temporal.contains(id) ? ", non-temporal" : "", '\n');
  }
  for (const TaskLoop& group : kernel.groups) {
    out += text("phase ", group.phase, ": ", spelled(group.rows), " rows in runs of ",
                spelled(group.inner_extent), ", tiles of ", group.tile, ", ", spelled(group.chunks),
                " chunks\n");
    for (const ScheduledStage& stage : group.stages) out += describe(stage);
  }
  return out;
}

}  // namespace fusewright::cpu
