#include "lowering/build/stage_builder.hpp"

#include <algorithm>

namespace fusewright::lowering {
namespace {

using Kind = Operation::Kind;

}  // namespace

StageBuilder::StageBuilder(const Dataflow& flow, const std::vector<Placement>& places, Rules& rules)
    : buffer_of(flow.size(), none), flow_(flow), rules_(rules) {
  for (ValueId value = 0; value < flow.size(); ++value) {
    const Operation& op = flow[value];
    if (!op.is_in_memory() && !places[value].is_materialized()) continue;
    Buffer buffer{.dtype = part_type(op.type.dtype),
                  .elements = op.elements * part_count(op.type.dtype)};
    if (op.kind == Kind::Input) {
      buffer.kind = Buffer::Kind::Input;
      buffer.position = value;
    } else if (op.kind == Kind::Constant) {
      buffer.kind = Buffer::Kind::Constant;
      buffer.constant =
          op.attrs().get_tensor("value").view({buffer.dtype, {buffer.elements.pin()}});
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

void StageBuilder::add(const NestPlan& plan) {
  const ValueId value = plan.roots[0].value;
  if (plan.kind == NestPlan::Kind::Loops) return add_loops(plan);
  if (flow_[value].kind == Kind::Attention) return add_attention(plan);
  if (plan.kind == NestPlan::Kind::MatMul) return add_product(plan);
  if (plan.kind == NestPlan::Kind::Merge) return add_merge(plan.roots[0]);
  if (flow_[value].kind == Kind::Concat) return add_concat(value);
  if (flow_[value].kind == Kind::Scan) return add_scan(value);
  if (flow_[value].kind == Kind::Scatter) return add_scatter(value);
  add_sort(value);
}

std::vector<Stage> StageBuilder::finish() {
  std::vector<char> is_read(buffers.size());
  const auto is_unused = [&](const Statement& statement) {
    return buffers[statement.buffer].kind == Buffer::Kind::Global && is_read[statement.buffer] == 0;
  };
  for (size_t position = stages_.size(); position-- > 0;) {
    Stage& stage = stages_[position];
    if (std::erase_if(stage.statements, is_unused) > 0) stage.find_live();
    if (stage.statements.empty() && !stage.sort()) continue;
    for (const BufferId buffer : stage.reads()) is_read[buffer] = 1;
  }
  std::erase_if(stages_,
                [](const Stage& stage) { return stage.statements.empty() && !stage.sort(); });
  return std::move(stages_);
}

AffineExpr StageBuilder::offset_in(Stage& stage, ValueId value, const Coordinates& at) const {
  return stage.body.space.flatten(at, flow_.shape(value)) * part_count(flow_[value].type.dtype);
}

void StageBuilder::copy(Stage& stage, ElementalBuilder& elemental, ValueId source,
                        const Coordinates& from, ValueId target, const Coordinates& at) const {
  for (int part = 0; part < part_count(flow_[target].type.dtype); ++part) {
    stage.statements.push_back({.buffer = buffer_of[target],
                                .offset = offset_in(stage, target, at) + part,
                                .value = elemental.read(source, from, part)});
  }
}

void StageBuilder::store(Stage& stage, ElementalBuilder& elemental, ValueId value,
                         const Coordinates& at) const {
  const int parts = part_count(flow_[value].type.dtype);
  for (int part = 0; part < parts; ++part) {
    stage.statements.push_back({.buffer = buffer_of[value],
                                .offset = offset_in(stage, value, at) + part,
                                .value = elemental.compute(value, at, part)});
  }
  if (parts == 1) elemental.forward(value, stage.statements.back().value);
}

Statement StageBuilder::reduction(Stage& stage, ValueId value, Statement::Kind kind,
                                  ExprId term) const {
  const DType dtype = running_type(flow_[value].type.dtype);
  const Op combine = flow_[value].op;
  return {.kind = kind,
          .buffer = buffer_of[value],
          .value = stage.body.cast(term, dtype),
          .combine = combine,
          .identity = stage.body.identity(combine, dtype),
          .accumulates = flow_[value].accumulates,
          .sums_products = flow_[value].sums_products && stage.body[term].op == Op::Mul};
}

void StageBuilder::reduce(Stage& stage, ElementalBuilder& elemental, const Root& root,
                          Coordinates at) {
  const Operation& op = flow_[root.value];
  Statement statement = reduction(stage, root.value, root.kind, elemental.read(op.inputs[0], at));
  Extents kept = flow_.shape(op.inputs[0]);
  for (const int64_t axis : op.attrs().get_ints("axes")) {
    kept[axis] = 1;
    at[axis] = {};
  }
  statement.offset = stage.body.space.flatten(at, kept);
  if (root.kind == Statement::Kind::SplitReduce) {
    if (!copies_.contains(root.value)) {
      copies_[root.value] = add_buffer({.dtype = running_type(op.type.dtype)});
    }
    statement.buffer = copies_[root.value];
    statement.copy_stride = root.split.copy_stride;
  }
  stage.statements.push_back(std::move(statement));
}

void StageBuilder::add_loops(const NestPlan& plan) {
  Domain domain(plan.shape);
  stages_.push_back(domain.build([&](Stage& stage, const Coordinates& at) {
    ElementalBuilder elemental(flow_, buffer_of, stage.body);
    for (const int64_t axis : plan.axes) domain.make_serial(stage, axis);
    for (const Root& root : plan.roots) {
      if (root.kind != Statement::Kind::Store) {
        reduce(stage, elemental, root, at);
        continue;
      }
      store(stage, elemental, root.value,
            stage.body.space.reshape(at, plan.shape, flow_.shape(root.value)));
    }
  }));
}

void StageBuilder::add_merge(const Root& root) {
  const ValueId value = root.value;
  const SymbolicType& type = flow_[value].type;
  Domain domain(Extents{type.elements(), root.split.copies});
  stages_.push_back(domain.build([&](Stage& stage, const Coordinates& at) {
    domain.make_serial(stage, 1);
    stage.split_var = domain.vars(1)[0];
    const ExprId term = stage.body.load(copies_.at(value), running_type(type.dtype),
                                        at[1] * root.split.copy_stride + at[0]);
    stage.statements.push_back(reduction(stage, value, Statement::Kind::Reduce, term));
    stage.statements.back().offset = at[0];
  }));
}

void StageBuilder::add_concat(ValueId value) {
  const int64_t axis = flow_[value].attrs().get_int("axis");
  const std::span<const ValueId> pieces = flow_[value].inputs;
  const size_t at_once = makes_pieces_together(flow_, value) ? pieces.size() : 1;
  Extent start = 0;
  for (size_t first = 0; first < pieces.size(); first += at_once) {
    const Extents& shape = flow_.shape(pieces[first]);
    if (product_of(shape) == 0) continue;
    stages_.push_back(Domain(shape).build([&](Stage& stage, const Coordinates& from) {
      ElementalBuilder elemental(flow_, buffer_of, stage.body);
      Coordinates at = from;
      at[axis].offset += start;
      for (const ValueId piece : pieces.subspan(first, at_once)) {
        copy(stage, elemental, piece, from, value, at);
        at[axis].offset += shape[axis];
      }
    }));
    stages_.back().leads = flow_[value].leads;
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
    const ExprId term = ElementalBuilder(flow_, buffer_of, stage.body).read(op.inputs[0], at);
    Statement statement = reduction(stage, value, Statement::Kind::Scan, term);
    statement.offset = offset_in(stage, value, at);
    statement.exclusive = op.attrs().get_bool("exclusive");
    stage.statements.push_back(std::move(statement));
  }));
}

void StageBuilder::add_scatter(ValueId value) {
  const Operation& op = flow_[value];
  stages_.push_back(Domain(op.type.shape).build([&](Stage& stage, const Coordinates& at) {
    ElementalBuilder elemental(flow_, buffer_of, stage.body);
    copy(stage, elemental, op.inputs[0], at, value, at);
  }));
  if (flow_.elements(op.inputs[2]) == 0) return;

  const auto rank = std::ssize(flow_.shape(op.inputs[1]));
  Domain domain(flow_.shape(op.inputs[2]));
  stages_.push_back(domain.build([&](Stage& stage, const Coordinates& from) {
    for (int64_t axis = 0; axis < rank; ++axis) domain.make_serial(stage, axis);
    ElementalBuilder elemental(flow_, buffer_of, stage.body);
    Coordinates at(from.begin() + rank, from.end());
    at.insert(at.begin(), elemental.checked_index(op.inputs[1], {from.begin(), from.begin() + rank},
                                                  op.type.shape[0]));
    for (int part = 0; part < part_count(op.type.dtype); ++part) {
      stage.statements.push_back({.kind = Statement::Kind::Update,
                                  .buffer = buffer_of[value],
                                  .offset = offset_in(stage, value, at) + part,
                                  .value = elemental.read(op.inputs[2], from, part),
                                  .combine = op.op});
    }
  }));
}

void StageBuilder::add_sort(ValueId value) {
  const Operation& op = flow_[value];
  const int64_t axis = op.attrs().get_int("axis");
  const std::span<const Extent> shape = op.type.shape;
  stages_.emplace_back().form = Sort{.keys = buffer_of[op.inputs[0]],
                                     .values = buffer_of[value],
                                     .positions = buffer_of[value + 1],
                                     .outer = product_of(shape.first(axis)),
                                     .length = flow_.shape(op.inputs[0])[axis],
                                     .inner = product_of(shape.subspan(axis + 1)),
                                     .descending = op.attrs().get_bool("descending"),
                                     .kept = shape[axis]};
}

}  // namespace fusewright::lowering
