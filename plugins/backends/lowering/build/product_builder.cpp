// The stage of a MatMul: the product, with its epilogue.
#include "lowering/build/stage_builder.hpp"

namespace fusewright::lowering {
namespace {

Extents batch_of(const Extents& matrices) { return {matrices.begin(), matrices.end() - 2}; }

Product::Operand operand_of(const Body& body, ExprId value) {
  const Expr& expr = body[value];
  const bool widens =
      expr.op == Op::Cast && expr.dtype == DType::Float32 && is_half(body[expr.operands[0]].dtype);
  return {value, widens ? expr.operands[0] : value};
}

}  // namespace

void StageBuilder::add_epilogue(Stage& stage, ElementalBuilder& elemental, const NestPlan& plan,
                                ExprId product, const Coordinates& at) {
  const ValueId result = plan.roots[0].value;
  stage.statements.push_back(
      {.buffer = buffer_of[result], .offset = offset_in(stage, result, at), .value = product});
  elemental.forward(result, product);
  for (const Root& root : std::span(plan.roots).subspan(1)) {
    Coordinates moved = at;
    ValueId reached = result;
    for (const ValueId transpose : root.transposes) {
      const Coordinates before = stage.body.space.reshape(moved, flow_.shape(reached),
                                                          flow_.shape(flow_[transpose].inputs[0]));
      moved.clear();
      for (const int64_t axis : flow_[transpose].attrs().get_ints("perm")) {
        moved.push_back(before[axis]);
      }
      reached = transpose;
    }
    const bool reduces = root.kind != Statement::Kind::Store;
    const ValueId element = reduces ? flow_[root.value].inputs[0] : root.value;
    moved = stage.body.space.reshape(moved, flow_.shape(reached), flow_.shape(element));
    reduces ? reduce(stage, elemental, root, moved) : store(stage, elemental, root.value, moved);
  }
}

void StageBuilder::add_product(const NestPlan& plan) {
  const Operation& op = flow_[plan.roots[0].value];
  const Extents& left_shape = flow_.shape(op.inputs[0]);
  const Extents right_batch = batch_of(flow_.shape(op.inputs[1]));
  // Batches that share the right operand are just more rows.
  Extents shape = batch_of(op.type.shape);
  Extents row_shape{op.type.shape[shape.size()]};
  for (size_t back = 1; !shape.empty() && !op.is_batched; ++back) {
    if (back <= right_batch.size() && right_batch[right_batch.size() - back] != 1) break;
    row_shape.insert(row_shape.begin(), shape.back());
    shape.pop_back();
  }
  const ProductShape size{
      op.node,           op.inputs[1],        op.type.dtype, right_batch, product_of(row_shape),
      left_shape.back(), op.type.shape.back()};
  const OperandReader read_copy = rules_.prepare_right(*this, size);

  shape.push_back(size.k);
  Domain domain(shape);
  Stage built = domain.build([&](Stage& stage, Coordinates at) {
    Body& body = stage.body;
    Product& product = stage.form.emplace<Product>(Product{});
    product.accumulator = op.type.dtype;
    product.k = domain.vars(shape.size() - 1);
    stage.loops.resize(stage.loops.size() - product.k.size());
    if (product.k.empty()) product.k = {body.space.add_var(1)};
    product.m = body.space.add_var(size.m);
    product.n = body.space.add_var(size.n);

    const AffineExpr k = at.back();
    const AffineExpr n = AffineExpr::of(product.n);
    at.pop_back();
    for (AffineExpr& digit : body.space.unflatten(AffineExpr::of(product.m), row_shape))
      at.push_back(std::move(digit));
    at.push_back(k);
    ElementalBuilder elemental(flow_, buffer_of, body);
    product.left =
        operand_of(body, elemental.read(op.inputs[0], broadcast_coordinates(at, left_shape)));
    Coordinates right_at = broadcast_coordinates({at.begin(), at.end() - 2}, right_batch);
    right_at.insert(right_at.end(), {k, n});
    product.right = operand_of(
        body, read_copy ? read_copy(body, right_at) : elemental.read(op.inputs[1], right_at));
    const ExprId sum = body.add({.kind = Expr::Kind::Product,
                                 .dtype = op.type.dtype,
                                 .index = body.space.count(std::array{product.m, product.n})});
    at.back() = n;
    add_epilogue(stage, elemental, plan, sum, at);
  });
  if (!rules_.can_read_left(built)) must_materialize.push_back(op.inputs[0]);
  stages_.push_back(std::move(built));
}

}  // namespace fusewright::lowering
