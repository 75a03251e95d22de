// The stages of a MatMul: packing its right operand, and the product with its epilogue.
#include <algorithm>

#include "lowering/blocking.hpp"
#include "lowering/stage_builder.hpp"
#include "lowering/winograd.hpp"

namespace fusewright::lowering {
namespace {

// Packing pays only if several register tiles read each panel.
constexpr int64_t max_rows_without_packing = 12;
// Copying the left operand pays only if several panels read the copy.
constexpr int64_t min_columns_for_copying = 72;
constexpr int64_t min_far_step_bytes = 256;

// Whether the index is a sum of one part in `vars` and one part in the other variables.
bool separates(const IndexSpace& space, const Index& index, VarSet vars) {
  return std::ranges::all_of(index.terms, [&](const Term& term) {
    const Atom& atom = space[term.atom];
    return (atom.vars & vars) == 0 || (atom.vars & ~vars) == 0;
  });
}

// How far the index moves from its first value as `var` runs.
Ints steps_along(const IndexSpace& space, const Index& index, AtomId var) {
  Ints values(space.size());
  Ints steps(space[var].extent);
  const int64_t first = space.evaluate(index, values);
  for (int64_t& step : steps) {
    step = space.evaluate(index, values) - first;
    ++values[var];
  }
  return steps;
}

Shape batch_of(const Shape& matrices) { return {matrices.begin(), matrices.end() - 2}; }

Coordinates with_matrix(Coordinates batch, Index row, Index column) {
  batch.push_back(std::move(row));
  batch.push_back(std::move(column));
  return batch;
}

}  // namespace

struct StageBuilder::Product {
  ValueId right;
  DType dtype;
  ProductSize size;
  Shape right_batch;
  int64_t width;  // Of a panel.
  std::vector<double> mixes{};

  int64_t padded_columns() const { return round_up(size.columns, width); }
  int64_t packed_elements() const {
    return element_count(right_batch) * size.depth * padded_columns();
  }
  Index packed_offset(IndexSpace& space, const Coordinates& at) const {
    const size_t rank = right_batch.size();
    const Index batch = space.flatten(std::span(at).first(rank), right_batch);
    const Index panel = batch * (padded_columns() / width) + space.divide(at[rank + 1], width);
    return (panel * size.depth + at[rank]) * width + space.modulo(at[rank + 1], width);
  }
};

// The buffer with the operand in panels, or `none` if it can be read where it lies.
BufferId StageBuilder::prepare_right(const Product& product) {
  Body probe;
  IndexSpace& space = probe.space;
  const AtomId batch = space.add_var(element_count(product.right_batch));
  const AtomId row = space.add_var(product.size.depth);
  const AtomId column = space.add_var(product.size.columns);
  const Coordinates at = with_matrix(space.unflatten(Index::of(batch), product.right_batch),
                                     Index::of(row), Index::of(column));
  ExprId element = ValueReader(flow_, buffer_of, probe).read(product.right, at);
  const bool converts = probe[element].op == "Cast";
  if (converts) element = probe[element].operands[0];
  const Expr& load = probe[element];
  if (load.kind != Expr::Kind::Load || load.guard != none ||
      probe.reach({element}, {}).exprs.size() > 1 ||
      !separates(space, load.index, space[row].vars) ||
      !separates(space, load.index, space[column].vars)) {
    return pack_at_run_time(product);
  }
  if (buffers[load.buffer].kind == Buffer::Kind::Constant && is_float(load.dtype) &&
      bytes_of(load.dtype) <= bytes_of(product.dtype)) {
    const Tensor& source = buffers[load.buffer].constant;
    auto packing = std::make_shared<Packing>(
        Packing{source, {}, {}, {}, product.width, product.dtype, product.mixes});
    if (!options_.for_price) {
      packing->batches = steps_along(space, load.index, batch);
      packing->rows = steps_along(space, load.index, row);
      packing->columns = steps_along(space, load.index, column);
      for (int64_t& start : packing->batches)
        start += space.evaluate(load.index, Ints(space.size()));
    }
    return add_buffer({.kind = Buffer::Kind::Packed,
                       .dtype = product.dtype,
                       .elements = product.packed_elements(),
                       .packing = std::move(packing)});
  }
  const bool is_panel_like = !converts && product.size.columns % product.width == 0 &&
                             space.lane_stride(load.index, column, product.width) == 1 &&
                             space.lane_stride(load.index, row, INT64_MAX).has_value();
  const bool is_near = std::abs(load.index.scale_of(row)) <= 4 * product.width;
  if (is_panel_like && (is_near || product.size.rows <= max_rows_without_packing)) return none;
  return pack_at_run_time(product);
}

// Whether a register tile would take each of its steps in a cache line far from the last.
bool StageBuilder::lies_by_columns(ValueId left) const {
  Body probe;
  IndexSpace& space = probe.space;
  const Shape& shape = flow_.shape(left);
  const Shape batches = batch_of(shape);
  const AtomId batch = space.add_var(element_count(batches));
  const AtomId row = space.add_var(shape[batches.size()]);
  const AtomId depth = space.add_var(shape.back());
  const Coordinates at =
      with_matrix(space.unflatten(Index::of(batch), batches), Index::of(row), Index::of(depth));
  const ExprId element = ValueReader(flow_, buffer_of, probe).read(left, at);
  const Expr& load = probe[element];
  if (load.kind != Expr::Kind::Load || space.lane_stride(load.index, row, INT64_MAX) != 1)
    return false;
  const int64_t step = space.lane_stride(load.index, depth, INT64_MAX).value_or(0);
  return step * bytes_of(load.dtype) >= min_far_step_bytes;
}

BufferId StageBuilder::pack_at_run_time(const Product& product) {
  const BufferId packed =
      add_buffer({.dtype = product.dtype, .elements = product.packed_elements()});
  Shape shape = flow_.shape(product.right);
  stages_.push_back(Domain(shape).build([&](Stage& stage, const Coordinates& at) {
    stage.statements.push_back(
        {.buffer = packed,
         .offset = product.packed_offset(stage.body.space, at),
         .value = ValueReader(flow_, buffer_of, stage.body).read(product.right, at)});
  }));
  // Whatever the spare columns held might be subnormal, which is slow.
  shape.back() = product.padded_columns() - product.size.columns;
  if (shape.back() == 0) return packed;
  stages_.push_back(Domain(shape).build([&](Stage& stage, Coordinates at) {
    at.back().offset += product.size.columns;
    stage.statements.push_back({.buffer = packed,
                                .offset = product.packed_offset(stage.body.space, at),
                                .value = stage.body.literal(product.dtype, 0)});
  }));
  return packed;
}

void StageBuilder::add_epilogue(Stage& stage, ValueReader& reader, const Draft& draft,
                                ExprId product, const Coordinates& at) const {
  const ValueId result = draft.sinks[0].value;
  stage.statements.push_back(
      {.buffer = buffer_of[result], .offset = offset_in(stage, result, at), .value = product});
  reader.forward(result, product);
  for (const Sink& sink : std::span(draft.sinks).subspan(1)) {
    Coordinates moved = at;
    ValueId reached = result;
    for (const ValueId transpose : sink.transposes) {
      const Coordinates before = stage.body.space.reshape(moved, flow_.shape(reached),
                                                          flow_.shape(flow_[transpose].inputs[0]));
      moved.clear();
      for (const int64_t axis : flow_[transpose].attrs().get_ints("perm")) {
        moved.push_back(before[axis]);
      }
      reached = transpose;
    }
    store(stage, reader, sink.value,
          stage.body.space.reshape(moved, flow_.shape(reached), flow_.shape(sink.value)));
  }
}

void StageBuilder::add_matmul(const Draft& draft) {
  const Operation& op = flow_[draft.sinks[0].value];
  const Shape& left_shape = flow_.shape(op.inputs[0]);
  const Shape right_batch = batch_of(flow_.shape(op.inputs[1]));
  // Batches that share the right operand are just more rows.
  Shape shape = batch_of(op.type.shape);
  Shape row_shape{op.type.shape[shape.size()]};
  for (size_t back = 1; !shape.empty(); ++back) {
    if (back <= right_batch.size() && right_batch[right_batch.size() - back] != 1) break;
    row_shape.insert(row_shape.begin(), shape.back());
    shape.pop_back();
  }
  ProductSize size{element_count(shape), element_count(row_shape), left_shape.back(),
                   op.type.shape.back(), bytes_of(op.type.dtype)};
  size.copies_left = options_.hardware.packs_operands && size.columns >= min_columns_for_copying &&
                     size.rows == left_shape[left_shape.size() - 2] &&
                     lies_by_columns(op.inputs[0]);
  Contraction blocks = choose_blocks(size, options_.hardware);
  Product product{op.inputs[1], op.type.dtype, size, right_batch, blocks.panel_width};
  if (op.node.labels().has(mixes_label)) product.mixes = op.node.labels().get_floats(mixes_label);
  const BufferId packed = options_.hardware.packs_operands ? prepare_right(product) : none;
  blocks.tile = add_buffer({.kind = Buffer::Kind::Local,
                            .dtype = op.type.dtype,
                            .elements = blocks.block_rows * blocks.block_columns});
  if (size.copies_left) {
    const int64_t depth = std::min(size.depth, blocks.block_depth);
    blocks.left_copy = add_buffer({.kind = Buffer::Kind::Local,
                                   .dtype = op.type.dtype,
                                   .elements = blocks.block_rows * depth});
  }

  shape.push_back(size.depth);
  Domain domain(shape);
  Stage built = domain.build([&](Stage& stage, Coordinates at) {
    IndexSpace& space = stage.body.space;
    Contraction& loops = stage.contraction.emplace(blocks);
    loops.depth = domain.vars(shape.size() - 1);
    stage.loops.resize(stage.loops.size() - loops.depth.size());
    if (loops.depth.empty()) loops.depth = {space.add_var(1)};
    loops.row_block = space.add_var(ceil_div(size.rows, blocks.block_rows));
    loops.column_block = space.add_var(ceil_div(size.columns, blocks.block_columns));
    loops.row = space.add_var(size.rows);
    loops.column = space.add_var(size.columns);
    stage.loops.insert(stage.loops.end(), {loops.row_block, loops.column_block});

    const Index depth = at.back();
    const Index row = Index::of(loops.row);
    const Index column = Index::of(loops.column);
    at.pop_back();
    for (Index& digit : space.unflatten(row, row_shape)) at.push_back(std::move(digit));
    at.push_back(depth);
    ValueReader reader(flow_, buffer_of, stage.body);
    loops.left = reader.read(op.inputs[0], broadcast_coordinates(at, left_shape));
    const Coordinates right_at =
        with_matrix(broadcast_coordinates({at.begin(), at.end() - 2}, right_batch), depth, column);
    loops.right = packed == none ? reader.read(op.inputs[1], right_at)
                                 : stage.body.load(packed, op.type.dtype,
                                                   product.packed_offset(space, right_at));
    const Index in_tile =
        (row - Index::of(loops.row_block) * blocks.block_rows) * blocks.block_columns + column -
        Index::of(loops.column_block) * blocks.block_columns;
    at.back() = column;
    add_epilogue(stage, reader, draft, stage.body.load(blocks.tile, op.type.dtype, in_tile), at);
  });

  // Register tiles walk along rows by a fixed step, from a start that each row has for itself.
  const Contraction& loops = *built.contraction;
  const IndexSpace& space = built.body.space;
  const Index& left = built.body[loops.left].index;
  if (options_.hardware.packs_operands &&
      (!separates(space, left, space[loops.row].vars) ||
       !space.lane_stride(left, loops.depth.back(), INT64_MAX))) {
    must_store.push_back(op.inputs[0]);
  }
  stages_.push_back(std::move(built));
}

}  // namespace fusewright::lowering
