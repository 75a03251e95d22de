#include "lowering/stage_builder.hpp"

#include <algorithm>

#include "lowering/decompose.hpp"

namespace fusewright::lowering {
namespace {

using Kind = Operation::Kind;

// Keeps the copies of different parts on different cache lines.
int64_t part_stride(const Type& result) {
  return round_up(result.elements(), 64 / bytes_of(running_type(result.dtype)));
}

}  // namespace

StageBuilder::StageBuilder(const Dataflow& flow, const std::vector<Placement>& places,
                           const LoweringOptions& options)
    : buffer_of(flow.size(), none), flow_(flow), options_(options) {
  for (ValueId value = 0; value < flow.size(); ++value) {
    const Operation& op = flow[value];
    if (!op.is_in_memory() && !places[value].is_stored()) continue;
    Buffer buffer{.dtype = part_type(op.type.dtype),
                  .elements = op.type.elements() * part_count(op.type.dtype)};
    if (op.kind == Kind::Input) {
      buffer.kind = Buffer::Kind::Input;
      buffer.position = value;
    } else if (op.kind == Kind::Constant) {
      buffer.kind = Buffer::Kind::Constant;
      buffer.constant = op.attrs().get_tensor("value").view({buffer.dtype, {buffer.elements}});
    } else if (places[value].output != none) {
      buffer.kind = Buffer::Kind::Output;
      buffer.position = places[value].output;
    }
    buffer_of[value] = add_buffer(std::move(buffer));
  }
}

BufferId StageBuilder::add_buffer(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<BufferId>(buffers.size() - 1);
}

void StageBuilder::add(const Draft& draft) {
  const ValueId value = draft.sinks[0].value;
  if (draft.kind == Draft::Kind::Loops) return add_loops(draft);
  if (draft.kind == Draft::Kind::MatMul) return add_matmul(draft);
  if (draft.kind == Draft::Kind::Merge) return add_merge(value);
  if (flow_[value].kind == Kind::Concat) return add_concat(value);
  if (flow_[value].kind == Kind::Scan) return add_scan(value);
  if (flow_[value].kind == Kind::Scatter) return add_scatter(value);
  add_sort(value);
}

std::vector<Stage> StageBuilder::finish() {
  std::vector<char> is_read(buffers.size());
  const auto is_unused = [&](const Statement& statement) {
    return buffers[statement.buffer].kind == Buffer::Kind::Shared && is_read[statement.buffer] == 0;
  };
  for (size_t position = stages_.size(); position-- > 0;) {
    Stage& stage = stages_[position];
    if (std::erase_if(stage.statements, is_unused) > 0) stage.find_live();
    if (stage.statements.empty() && !stage.sorting) continue;
    for (const BufferId buffer : stage.reads()) is_read[buffer] = 1;
  }
  std::erase_if(stages_,
                [](const Stage& stage) { return stage.statements.empty() && !stage.sorting; });
  return std::move(stages_);
}

Index StageBuilder::offset_in(Stage& stage, ValueId value, const Coordinates& at) const {
  return stage.body.space.flatten(at, flow_.shape(value)) * part_count(flow_[value].type.dtype);
}

void StageBuilder::copy(Stage& stage, ValueReader& reader, ValueId source, const Coordinates& from,
                        ValueId target, const Coordinates& at) const {
  for (int part = 0; part < part_count(flow_[target].type.dtype); ++part) {
    stage.statements.push_back({.buffer = buffer_of[target],
                                .offset = offset_in(stage, target, at) + part,
                                .value = reader.read(source, from, part)});
  }
}

void StageBuilder::store(Stage& stage, ValueReader& reader, ValueId value,
                         const Coordinates& at) const {
  const int parts = part_count(flow_[value].type.dtype);
  for (int part = 0; part < parts; ++part) {
    stage.statements.push_back({.buffer = buffer_of[value],
                                .offset = offset_in(stage, value, at) + part,
                                .value = reader.compute(value, at, part)});
  }
  if (parts == 1) reader.forward(value, stage.statements.back().value);
}

Statement StageBuilder::reduction(Stage& stage, ValueId value, Statement::Kind kind,
                                  ExprId term) const {
  const DType dtype = running_type(flow_[value].type.dtype);
  const std::string combine = flow_[value].combine();
  return {.kind = kind,
          .buffer = buffer_of[value],
          .value = stage.body.cast(term, dtype),
          .combine = combine,
          .identity = stage.body.identity(combine, dtype),
          .accumulates = flow_[value].node.labels().has(accumulates_label)};
}

void StageBuilder::reduce(Stage& stage, ValueReader& reader, const Sink& sink, Coordinates at) {
  const Operation& op = flow_[sink.value];
  Statement statement = reduction(stage, sink.value, sink.kind, reader.read(op.inputs[0], at));
  Shape kept = flow_.shape(op.inputs[0]);
  for (const int64_t axis : op.attrs().get_ints("axes")) {
    kept[axis] = 1;
    at[axis] = {};
  }
  statement.offset = stage.body.space.flatten(at, kept);
  if (sink.kind == Statement::Kind::Partial) {
    if (!partial_buffers_.contains(sink.value)) {
      partial_buffers_[sink.value] = add_buffer({.dtype = running_type(op.type.dtype)});
    }
    statement.buffer = partial_buffers_[sink.value];
    statement.part_stride = part_stride(op.type);
  }
  stage.statements.push_back(std::move(statement));
}

void StageBuilder::add_loops(const Draft& draft) {
  Domain domain(draft.shape);
  stages_.push_back(domain.build([&](Stage& stage, const Coordinates& at) {
    ValueReader reader(flow_, buffer_of, stage.body);
    for (const int64_t axis : draft.axes) domain.make_serial(stage, axis);
    for (const Sink& sink : draft.sinks) {
      if (sink.kind != Statement::Kind::Store) {
        reduce(stage, reader, sink, at);
        continue;
      }
      store(stage, reader, sink.value,
            stage.body.space.reshape(at, draft.shape, flow_.shape(sink.value)));
    }
  }));
}

void StageBuilder::add_merge(ValueId value) {
  const Type& type = flow_[value].type;
  Domain domain({type.elements(), 2 * options_.hardware.cores});
  stages_.push_back(domain.build([&](Stage& stage, const Coordinates& at) {
    domain.make_serial(stage, 1);
    stage.part_var = domain.vars(1)[0];
    const ExprId term = stage.body.load(partial_buffers_.at(value), running_type(type.dtype),
                                        at[1] * part_stride(type) + at[0]);
    stage.statements.push_back(reduction(stage, value, Statement::Kind::Reduce, term));
    stage.statements.back().offset = at[0];
  }));
}

void StageBuilder::add_concat(ValueId value) {
  const int64_t axis = flow_[value].attrs().get_int("axis");
  const std::span<const ValueId> pieces = flow_[value].inputs;
  const size_t at_once = makes_pieces_together(flow_, value) ? pieces.size() : 1;
  int64_t start = 0;
  for (size_t first = 0; first < pieces.size(); first += at_once) {
    const Shape& shape = flow_.shape(pieces[first]);
    if (element_count(shape) == 0) continue;
    stages_.push_back(Domain(shape).build([&](Stage& stage, const Coordinates& from) {
      ValueReader reader(flow_, buffer_of, stage.body);
      Coordinates at = from;
      at[axis].offset += start;
      for (const ValueId piece : pieces.subspan(first, at_once)) {
        copy(stage, reader, piece, from, value, at);
        at[axis].offset += shape[axis];
      }
    }));
    start += shape[axis];
  }
}

void StageBuilder::add_scan(ValueId value) {
  const Operation& op = flow_[value];
  const int64_t axis = op.attrs().get_int("axis");
  Domain domain(op.type.shape);
  stages_.push_back(domain.build([&](Stage& stage, Coordinates at) {
    domain.make_serial(stage, axis);
    if (op.attrs().get_bool("reverse")) at[axis] = at[axis] * -1 + (op.type.shape[axis] - 1);
    const ExprId term = ValueReader(flow_, buffer_of, stage.body).read(op.inputs[0], at);
    Statement statement = reduction(stage, value, Statement::Kind::Scan, term);
    statement.offset = offset_in(stage, value, at);
    statement.exclusive = op.attrs().get_bool("exclusive");
    stage.statements.push_back(std::move(statement));
  }));
}

void StageBuilder::add_scatter(ValueId value) {
  const Operation& op = flow_[value];
  stages_.push_back(Domain(op.type.shape).build([&](Stage& stage, const Coordinates& at) {
    ValueReader reader(flow_, buffer_of, stage.body);
    copy(stage, reader, op.inputs[0], at, value, at);
  }));
  if (flow_.elements(op.inputs[2]) == 0) return;

  const auto rank = std::ssize(flow_.shape(op.inputs[1]));
  Domain domain(flow_.shape(op.inputs[2]));
  stages_.push_back(domain.build([&](Stage& stage, const Coordinates& from) {
    for (int64_t axis = 0; axis < rank; ++axis) domain.make_serial(stage, axis);
    ValueReader reader(flow_, buffer_of, stage.body);
    Coordinates at(from.begin() + rank, from.end());
    at.insert(at.begin(), reader.checked_index(op.inputs[1], {from.begin(), from.begin() + rank},
                                               op.type.shape[0]));
    for (int part = 0; part < part_count(op.type.dtype); ++part) {
      stage.statements.push_back({.kind = Statement::Kind::Update,
                                  .buffer = buffer_of[value],
                                  .offset = offset_in(stage, value, at) + part,
                                  .value = reader.read(op.inputs[2], from, part),
                                  .combine = op.combine()});
    }
  }));
}

void StageBuilder::add_sort(ValueId value) {
  const Operation& op = flow_[value];
  const int64_t axis = op.attrs().get_int("axis");
  const std::span<const int64_t> shape = op.type.shape;
  stages_.emplace_back().sorting = {.keys = buffer_of[op.inputs[0]],
                                    .values = buffer_of[value],
                                    .positions = buffer_of[value + 1],
                                    .outer = element_count(shape.first(axis)),
                                    .length = shape[axis],
                                    .inner = element_count(shape.subspan(axis + 1)),
                                    .descending = op.attrs().get_bool("descending")};
}

}  // namespace fusewright::lowering
