// The stage of an attention, with its epilogue.
#include <algorithm>

#include "lowering/build/stage_builder.hpp"

namespace fusewright::lowering {
namespace {

Extents heads_of(const Extents& matrices) { return {matrices.begin(), matrices.end() - 2}; }

Coordinates with(Coordinates heads, AtomId row, AtomId column) {
  heads.insert(heads.end(), {AffineExpr::of(row), AffineExpr::of(column)});
  return heads;
}

ExprId made_by_stage(Body& body, int64_t part, std::initializer_list<AtomId> vars) {
  return body.add({.kind = Expr::Kind::Product,
                   .dtype = DType::Float32,
                   .index = body.space.count(std::span(vars.begin(), vars.size())),
                   .number = part});
}

// The load behind a conversion from a half type; `none` unless each key's elements lie in a row.
ExprId plain_load(const Body& body, ExprId value, AtomId key, AtomId along) {
  if (body[value].op == Op::Cast && is_half(body[body[value].operands[0]].dtype))
    value = body[value].operands[0];
  const Expr& load = body[value];
  const bool is_plain = load.kind == Expr::Kind::Load && load.guard == none &&
                        body.is_plain(load.index) &&
                        body.space.lane_stride(load.index, along, INT64_MAX) == 1 &&
                        body.space.lane_stride(load.index, key, INT64_MAX).has_value();
  return is_plain ? value : none;
}

}  // namespace

void StageBuilder::add_attention(const NestPlan& plan) {
  const ValueId result = plan.roots[0].value;
  const Operation& op = flow_[result];
  const Extents& table = flow_.shape(op.inputs[0]);
  std::vector<ValueId> irregular;
  stages_.push_back(
      Domain(heads_of(op.type.shape)).build([&](Stage& stage, const Coordinates& heads) {
        Body& body = stage.body;
        Attention& attention = stage.form.emplace<Attention>(Attention{});
        attention.has_softmax = op.attention->has_softmax;
        attention.empty_rows = op.attention->empty_rows;
        attention.has_bounded_mask = op.attention->has_bounded_mask;
        const AtomId m = attention.m = body.space.add_var(table[table.size() - 2]);
        const AtomId key = attention.key = body.space.add_var(table.back());
        const AtomId n = attention.n = body.space.add_var(op.type.shape.back());
        ElementalBuilder elemental(flow_, buffer_of, body);
        const auto read = [&](ValueId value, const Coordinates& at) {
          return elemental.read(value, broadcast_coordinates(at, flow_.shape(value)));
        };
        irregular.clear();
        const auto read_plainly = [&](ValueId value, const Coordinates& of_heads, AtomId along) {
          const ExprId load = plain_load(body, read(value, with(of_heads, key, along)), key, along);
          if (load == none) irregular.push_back(value);
          return load;
        };

        for (const Node node : op.attention->dots) {
          const auto found = std::ranges::find(flow_.values, node, &Operation::node);
          const ValueId keys = flow_[found->inputs[1]].inputs[0];
          const Coordinates own =
              body.space.reshape(heads, heads_of(op.type.shape), heads_of(found->type.shape));
          const AtomId depth = body.space.add_var(flow_.shape(keys).back());
          const auto part = Attention::first_dots + std::ssize(attention.dots);
          attention.dots.push_back({.query = read(found->inputs[0], with(own, m, depth)),
                                    .key = read_plainly(keys, own, depth),
                                    .depth = depth,
                                    .result = made_by_stage(body, part, {m, key})});
          elemental.forward(static_cast<ValueId>(found - flow_.values.begin()),
                            attention.dots.back().result);
        }
        attention.score = read(op.inputs[0], with(heads, m, key));
        attention.value = read_plainly(op.inputs[1], heads, n);
        add_epilogue(stage, elemental, plan, made_by_stage(body, Attention::sums, {m, n}),
                     with(heads, m, n));

        for (ValueId value = result; value < flow_.size(); ++value) {
          const Operation& row = flow_[value];
          const bool is_peak = row.kind == Operation::Kind::RowPeak;
          if ((!is_peak && row.kind != Operation::Kind::RowTotal) || row.inputs[0] != result)
            continue;
          Coordinates at = with(heads, m, n);
          at.back() = {};
          stage.statements.push_back(
              {.buffer = buffer_of[value],
               .offset = offset_in(stage, value, at),
               .value = made_by_stage(body, is_peak ? Attention::peak : Attention::total, {m})});
        }
      }));
  must_materialize.insert(must_materialize.end(), irregular.begin(), irregular.end());
}

}  // namespace fusewright::lowering
