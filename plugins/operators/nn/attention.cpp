// Scaled dot-product attention, its gradient, and rotary embeddings.
#include <cmath>

#include "define.hpp"
#include "nn/softmaxes.hpp"

namespace fusewright::operators {
namespace {

void expect_heads(Value x, const char* role) {
  if (x.rank() != 4)
    fail(role, " must be [batch, heads, length, size], not ", hints_of(x.extents()));
}

// Lets neighbouring query heads share one head of keys or values.
Value share_heads(Value x, Extent heads) {
  const Extents shape = x.extents();
  if (holds(equal(shape[1], heads))) return x;
  if (shape[1] == 0 || !holds(equal(floor_mod(heads, shape[1]), 0)))
    fail(heads.hint(), " query heads cannot share ", shape[1].hint(), " heads of keys and values");
  const Value single = reshape(x, {shape[0], shape[1], 1, shape[2], shape[3]});
  const Value shared =
      broadcast(single, {shape[0], shape[1], floor_div(heads, shape[1]), shape[2], shape[3]});
  return reshape(shared, {shape[0], heads, shape[2], shape[3]});
}

// The gradient of share_heads.
Value sum_over_sharers(Value gradient, Value x) {
  const Extents shape = x.extents();
  const Extent heads = gradient.extent(1);
  if (shape[1] == heads) return gradient;
  return sum_dropping(
      reshape(gradient, {shape[0], shape[1], floor_div(heads, shape[1]), shape[2], shape[3]}), {2});
}

Value turned(Value x) { return transpose(x, {0, 1, 3, 2}); }

// Query i sees the keys up to i.
Value hide_later_keys(Value scores) {
  const auto positions = [&](int64_t axis) {
    Extents shape{1, 1};
    shape[axis] = scores.extent(2 + axis);
    return scores.graph().add("Iota", {},
                              {{"dtype", DType::Int32}, {"shape", shape}, {"axis", axis}});
  };
  const Value query = positions(0);
  const Value visible = apply("LessEqual", positions(1), query);
  return select(visible, scores, scalar_like(scores, -HUGE_VAL));
}

// The cap comes before the masks, since it would make their -infinity finite.
struct Scores {
  Scores(AttrsView attrs, Value q, Value k, Value v, Value bias) {
    expect_heads(q, "the queries");
    expect_heads(k, "the keys");
    expect_heads(v, "the values");
    keys = share_heads(k, q.extent(1));
    values = share_heads(v, q.extent(1));
    scale = attrs.has("scale") ? attrs.get_float("scale") : 1 / std::sqrt(q.extent(3).pin());
    scaled = apply("MatMul", q, turned(keys)) * scale;
    const double cap = attrs.get_float("softcap", 0);
    capped = cap > 0 ? apply("Tanh", scaled / cap) * cap : scaled;
    masked = attrs.get_bool("causal", false) ? hide_later_keys(capped) : capped;
    if (bias) masked = masked + bias;
    expect_shape("with the mask, the table of scores", masked, scaled.extents());
  }

  double scale;
  Value keys, values, scaled, capped, masked;
};

Values attention(Graph, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 3, 4);
  const Value bias = operands.size() == 4 ? operands[3] : Value();
  const Scores scores(attrs, operands[0], operands[1], operands[2], bias);
  const Exponentials exponentials(scores.masked, {3});
  // Only a bias can leave a query without a key.
  const auto guarded = [&](Value x) { return bias ? exponentials.unless_masked(x) : x; };
  const Value weights = guarded(exponentials.probabilities());
  const Value y = apply("MatMul", cast(weights, scores.values.dtype()), scores.values);
  Values results{y, scores.scaled, scores.masked, scores.capped, weights};
  if (attrs.get_bool("log_sum_exp", false))
    results.push_back(without_axes(guarded(exponentials.log_sum()), {3}));
  return results;
}

// The weights are computed again from each row's log-sum-exp, so that nothing of their size is
// kept.
Values attention_grad(Graph, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 6, 7);
  const Value dy = operands[0];
  const Value q = operands[1];
  const Value k = operands[2];
  const Value v = operands[3];
  const Value y = operands[4];
  const Scores scores(attrs, q, k, v, operands.size() == 7 ? operands[6] : Value());
  expect_shape("dy", dy, y.extents());
  Extents rows = scores.masked.extents();
  rows.pop_back();
  expect_shape("the log-sum-exp", operands[5], rows);
  rows.emplace_back(1);

  const Value weights = apply("Exp", scores.masked - reshape(operands[5], rows));
  const Value dweights = apply("MatMul", dy, turned(scores.values));
  const Value dscores = weights * (dweights - sum_keeping(dy * y, {3})) * scores.scale;
  return {apply("MatMul", dscores, scores.keys),
          sum_over_sharers(apply("MatMul", turned(dscores), q), k),
          sum_over_sharers(apply("MatMul", turned(weights), dy), v)};
}

Value features(Value x, Extent start, int64_t step, Extent count) {
  Extents starts(x.rank());
  Ints steps(x.rank(), 1);
  Extents shape = x.extents();
  starts.back() = start;
  steps.back() = step;
  shape.back() = count;
  return x.graph().add("Slice", {x}, {{"starts", starts}, {"steps", steps}, {"shape", shape}});
}

Value interleave(Value even, Value odd) {
  Extents pairs = even.extents();
  Extents merged = pairs;
  pairs.emplace_back(1);
  merged.back() *= 2;
  const Values columns{reshape(even, pairs), reshape(odd, pairs)};
  return reshape(even.graph().add("Concat", columns, {{"axis", -1}}), merged);
}

Value rotary_embedding(AttrsView attrs, Value x, Value cos, Value sin) {
  expect_shape("the table of sines", sin, cos.extents());
  if (x.rank() == 0 || cos.rank() == 0 || holds(2 * cos.extent(-1) > x.extent(-1)))
    fail("angles of the shape ", hints_of(cos.extents()), " do not fit the shape ",
         hints_of(x.extents()));
  const Extent pairs = cos.extent(-1);
  const bool interleaved = attrs.get_bool("interleaved", false);
  const int64_t step = interleaved ? 2 : 1;
  const Value first = features(x, 0, step, pairs);
  const Value second = features(x, interleaved ? 1 : pairs, step, pairs);

  Values parts{cos * first - sin * second, sin * first + cos * second};
  if (interleaved) parts = {interleave(parts[0], parts[1])};
  const Extent untouched = x.extent(-1) - 2 * pairs;
  if (holds(untouched > 0)) parts.push_back(features(x, 2 * pairs, 1, untouched));
  const Value y = parts.size() == 1 ? parts[0] : x.graph().add("Concat", parts, {{"axis", -1}});
  expect_shape("with the angles, the result", y, x.extents());
  return y;
}

}  // namespace

void register_attention(const Registry& registry) {
  define<attention>(
      registry,
      lenient({"Attention",
               "(q, k, v, [bias]) -> y, and the scores as scaled, masked, capped and normalised",
               {"scale", "softcap", "causal", "log_sum_exp"}}));
  define<attention_grad>(registry,
                         {.name = "AttentionGrad",
                          .summary = "(dy, q, k, v, y, log_sum_exp, [bias]) -> (dq, dk, dv)",
                          .attributes = {"scale", "causal"},
                          .typed_like = {1, 2, 3}});
  define<rotary_embedding>(registry, lenient({"RotaryEmbedding",
                                              "(x, cos, sin): turns pairs of the leading features",
                                              {"interleaved"}}));
}

}  // namespace fusewright::operators
