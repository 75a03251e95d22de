#include "emit/kernel.hpp"

#include "emit/abi.hpp"
#include "emit/nest.hpp"
#include "ops/ops.hpp"

namespace fusewright::cpu {

namespace {

void find_buffers(FunctionState& function, const TaskLoop& group, Val table, Val scratch) {
  Builder& builder = function.builder;
  const Control control(builder);
  function.buffers.resize(function.kernel.buffers.size());
  for (const ScheduledStage& stage : group.stages) {
    for (const BufferId id : stage.buffers()) {
      if (function.buffers[id] != nullptr) continue;
      const Buffer& buffer = function.kernel.buffers[id];
      Ty pointer = builder.pointer_type();
      function.buffers[id] =
          buffer.kind == Buffer::Kind::OnChip
              ? control.element(builder.int_type(8), scratch,
                                function.extent(function.kernel.scratch_offsets.at(id)))
              : control.load(pointer, control.element(pointer, table, builder.index(id)));
    }
  }
}

// Points the statement's buffer at this chunk's own copy, and empties that.
void start_partial_result(FunctionState& function, const ScheduledStage& stage,
                          const Statement& statement) {
  Builder& builder = function.builder;
  const Control control(builder);
  const DType dtype = function.kernel.buffers[statement.buffer].dtype;
  Ty element = memory_type(builder, dtype, 1);
  Val& copy = function.buffers[statement.buffer];
  copy = control.element(element, copy,
                         control.times(function.chunk, function.extent(statement.copy_stride)));

  const auto lanes = static_cast<int>(64 / bytes_of(dtype));
  Val identity = ValueEmitter(function, stage).emit(stage.body[statement.identity]);
  Val line = to_memory(builder, dtype, builder.splat(identity, lanes));
  control.loop(builder.index(0), function.extent(statement.copy_stride), lanes,
               [&](Val offset) { control.store(line, control.element(element, copy, offset)); });
}

void emit_group(Builder& builder, const Kernel& kernel, size_t position, Ints& symbols) {
  const TaskLoop& group = kernel.groups[position];
  const Control control(builder);
  Ty pointer = builder.pointer_type();
  Val entry = builder.begin_function(group_symbol(position), builder.void_type(),
                                     {pointer, pointer, builder.int_type(64), pointer});
  ExtentEmitter extent(builder, LLVMGetParam(entry, 3), symbols);
  FunctionState function{builder, kernel, extent};
  function.chunk = group.chunks == 1 ? builder.index(0) : LLVMGetParam(entry, 2);
  function.frame = LLVMGetParam(entry, 3);
  find_buffers(function, group, LLVMGetParam(entry, 0), LLVMGetParam(entry, 1));
  for (const ScheduledStage& stage : group.stages) {
    for (const Statement& statement : stage.statements) {
      if (statement.kind == Statement::Kind::SplitReduce)
        start_partial_result(function, stage, statement);
    }
  }

  Val run = extent(group.inner_extent);
  Val size = builder.index(group.tile);
  Val tiles = control.divide_up(run, size);
  Val tasks = control.times(extent(*exact_quotient(group.rows, group.inner_extent)), tiles);
  const auto first_task = [&](Val chunk) {
    return control.divide(control.times(chunk, tasks), extent(group.chunks));
  };
  control.loop(first_task(function.chunk), first_task(control.add(function.chunk, 1)), 1,
               [&](Val task) {
                 Tile tile{control.times(task, group.tile), size};
                 if (fixed_remainder(group.inner_extent, group.tile) != 0) {
                   Val start = control.times(control.modulo(task, tiles), group.tile);
                   tile = {control.add(control.times(control.divide(task, tiles), run), start),
                           control.block_length(start, size, run)};
                 }
                 for (size_t i = 0; i < group.stages.size(); i += group.stages[i].sequel ? 2 : 1)
                   emit_stage(function, group, group.stages[i], tile);
               });
  // The barrier that follows does not order non-temporal stores.
  if (!kernel.non_temporal.empty() && builder.machine().is_x86()) {
    builder.intrinsic("llvm.x86.sse.sfence", {}, {});
  }
  LLVMBuildRetVoid(builder.ir());
}

}  // namespace

Ints emit_kernel(Builder& builder, const Kernel& kernel) {
  Ints symbols;
  for (size_t group = 0; group < kernel.groups.size(); ++group) {
    if (!kernel.groups[group].stages[0].sort()) emit_group(builder, kernel, group, symbols);
  }
  return symbols;
}

}  // namespace fusewright::cpu
