#include "microsoft/heads.hpp"

#include <cmath>

namespace fusewright::onnx {

int64_t head_count(Call& call, const char* name) {
  const int64_t heads = call.get_int(name);
  if (heads < 1 || heads > INT32_MAX) fail("'", name, "' is out of range: ", heads);
  return heads;
}

Value to_heads(Value x, int64_t heads) {
  expect_rank(x, 3, 3);
  const Extents shape = x.extents();
  if (!holds(equal(floor_mod(shape[2], heads), 0)))
    fail(shape[2].hint(), " features do not split into ", heads, " heads");
  return transpose(reshape(x, {shape[0], shape[1], heads, floor_div(shape[2], heads)}),
                   {0, 2, 1, 3});
}

Value from_heads(Value x) {
  const Extents shape = x.extents();
  return reshape(transpose(x, {0, 2, 1, 3}), {shape[0], shape[2], checked_mul(shape[1], shape[3])});
}

Value rotated(Value heads, Value cos, Value sin, bool interleaved) {
  expect_rank(cos, 3, 3);
  const Values operands{heads, insert_axis(cos, 1), insert_axis(sin, 1)};
  return heads.graph().add("RotaryEmbedding", operands, {{"interleaved", interleaved}});
}

Value positions_from(Value starts, Extent count) {
  return along(cast(starts, DType::Int64), 0, 2) + iota(starts.graph(), count);
}

Value written_into(Value cache, Value rows, Value starts) {
  const Graph graph = cache.graph();
  const Extents shape = cache.extents();
  const Value heads = reshape(iota(graph, shape[0] * shape[1]), {shape[0], shape[1], 1});
  const Value first_rows = heads * graph.extent_value(shape[2]);
  const Value places = first_rows + insert_axis(positions_from(starts, rows.extent(2)), 1);
  const Value all_rows = reshape(cache, {shape[0] * shape[1] * shape[2], shape[3]});
  return reshape(graph.add("Scatter", {all_rows, places, rows}), shape);
}

void ScoreBias::add(Value bias) {
  bias = cast(bias, zero_.dtype());
  bias_ = bias_ ? bias_ + bias : bias;
}

void ScoreBias::allow_only(Value allowed) {
  bias_ = select(allowed, bias_ ? bias_ : zero_, scalar_like(zero_, -HUGE_VAL));
}

void ScoreBias::penalise_unless(Value allowed, double penalty) {
  add(select(allowed, zero_, scalar_like(zero_, penalty)));
}

Node attend(Call& call, Value queries, Value keys, Value values, const ScoreBias& bias,
            const Attrs& attrs) {
  if (const double scale = call.get_float("scale", 0); scale != 0) attrs.set("scale", scale);
  Values operands{queries, keys, values};
  if (bias.value()) operands.push_back(bias.value());
  return call.graph().add_node("Attention", operands, attrs);
}

}  // namespace fusewright::onnx
