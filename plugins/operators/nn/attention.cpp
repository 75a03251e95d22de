#include <cmath>

#include "families.hpp"

namespace fusewright::operators::nn {
namespace {

void expect_heads(Value x, const char* role) {
  if (x.rank() != 4) fail(role, " must be [batch, heads, length, size], not ", x.shape());
}

// Lets neighbouring query heads share one head of keys or values.
Value share_heads(Value x, int64_t heads) {
  const Shape shape = x.shape();
  if (shape[1] == heads) return x;
  if (shape[1] == 0 || heads % shape[1] != 0)
    fail(heads, " query heads cannot share ", shape[1], " heads of keys and values");
  const Value single = reshape(x, {shape[0], shape[1], 1, shape[2], shape[3]});
  const Value shared =
      broadcast(single, {shape[0], shape[1], heads / shape[1], shape[2], shape[3]});
  return reshape(shared, {shape[0], heads, shape[2], shape[3]});
}

Values attention(Graph graph, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 3, 4);
  expect_heads(operands[0], "the queries");
  expect_heads(operands[1], "the keys");
  expect_heads(operands[2], "the values");
  const Value queries = working(operands[0]);
  const Value keys = share_heads(working(operands[1]), queries.dims()[1]);
  const Value values = share_heads(working(operands[2]), queries.dims()[1]);
  const double scale = attrs.get_float("scale", 1 / std::sqrt(queries.dims()[3]));
  const double cap = attrs.get_float("softcap", 0);

  const Value scores = apply("MatMul", queries, transpose(keys, {0, 1, 3, 2})) * scale;
  const Value biased = operands.size() == 4 ? scores + working(operands[3]) : scores;
  expect_shape(biased, scores.shape(), "with the mask, the table of scores");
  const Value capped = cap > 0 ? apply("Tanh", biased / cap) * cap : biased;
  const Value weights = graph.add("Softmax", {capped}, {{"axis", Ints{3}}});
  Values results{apply("MatMul", cast(weights, values.dtype()), values), scores, biased, capped,
                 weights};
  for (Value& result : results) result = cast(result, operands[0].dtype());
  return results;
}

Value features(Value x, int64_t start, int64_t step, int64_t count) {
  Ints starts(x.rank(), 0);
  Ints steps(x.rank(), 1);
  Shape shape = x.shape();
  starts.back() = start;
  steps.back() = step;
  shape.back() = count;
  return x.graph().add("Slice", {x}, {{"starts", starts}, {"steps", steps}, {"shape", shape}});
}

Value interleave(Value even, Value odd) {
  Shape pairs = even.shape();
  Shape merged = pairs;
  pairs.push_back(1);
  merged.back() *= 2;
  const Values columns{reshape(even, pairs), reshape(odd, pairs)};
  return reshape(even.graph().add("Concat", columns, {{"axis", -1}}), merged);
}

Values rotary_embedding(Graph graph, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 3, 3);
  const Value x = working(operands[0]);
  const Value cos = working(operands[1]);
  const Value sin = working(operands[2]);
  expect_shape(sin, cos.shape(), "the table of sines");
  if (x.rank() == 0 || cos.rank() == 0 || cos.dims().back() > x.dims().back() / 2)
    fail("angles of the shape ", cos.shape(), " do not fit the shape ", x.shape());
  const int64_t pairs = cos.dims().back();
  const bool interleaved = attrs.get_bool("interleaved", false);
  const int64_t step = interleaved ? 2 : 1;
  const Value first = features(x, 0, step, pairs);
  const Value second = features(x, interleaved ? 1 : pairs, step, pairs);

  Values parts{cos * first - sin * second, sin * first + cos * second};
  if (interleaved) parts = {interleave(parts[0], parts[1])};
  const int64_t untouched = x.dims().back() - 2 * pairs;
  if (untouched > 0) parts.push_back(features(x, 2 * pairs, 1, untouched));
  const Value y = parts.size() == 1 ? parts[0] : graph.add("Concat", parts, {{"axis", -1}});
  expect_shape(y, x.shape(), "with the angles, the result");
  return {cast(y, operands[0].dtype())};
}

}  // namespace

void register_attention(const Registry& registry) {
  registry.add_operator("Attention",
                        "(q, k, v[, bias]) {scale, softcap}: gives y, then the scores as scaled, "
                        "biased, capped and normalised",
                        attention);
  registry.add_operator("RotaryEmbedding",
                        "(x, cos, sin) {interleaved}: turns pairs of the leading features",
                        rotary_embedding);
}

}  // namespace fusewright::operators::nn
