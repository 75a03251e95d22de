// Random operators. Each is a pure function of its seed and of an optional step operand.
#include <numbers>

#include "axes.hpp"
#include "define.hpp"

namespace fusewright::operators {
namespace {

Value widened(Value x) {
  if (!is_float(x.dtype())) fail("it takes floats, not ", x.dtype());
  return is_half(x.dtype()) ? cast(x, DType::Float32) : x;
}

Value uniform(Graph graph, const Values& step, const SymbolicType& type, int64_t seed) {
  return graph.add("Random", step, {{"dtype", type.dtype}, {"shape", type.shape}, {"seed", seed}});
}

double keep_probability(AttrsView attrs) {
  const double probability = attrs.get_float("keep_prob");
  if (probability > 0 && probability <= 1) return probability;
  fail("attribute 'keep_prob' must be above 0 and at most 1, not ", probability);
}

// The noise is never narrowed: a half type would round it, and so change the share that is kept.
Values dropout_with_noise(AttrsView attrs, Value x, Value noise) {
  expect_shape("the noise", noise, x.extents());
  const double probability = keep_probability(attrs);
  const Value keep = apply("LessEqual", widened(noise), probability);
  const Value scaled = cast(widened(x) / probability, x.dtype());
  return {select(keep, scaled, scalar_like(x, 0)), cast(keep, x.dtype())};
}

Values dropout(Graph graph, const Values& operands, AttrsView attrs) {
  expect_operands(operands, 1, 2);
  const Value x = operands.front();
  const Values step(operands.begin() + 1, operands.end());
  const Value noise = uniform(graph, step, {DType::Float32, x.extents()}, attrs.get_int("seed"));
  return dropout_with_noise(attrs, x, noise);
}

Value dropout_grad(AttrsView attrs, Value dy, Value mask) {
  return dy / keep_probability(attrs) * mask;
}

// Large odd factors keep the streams of neighbouring seeds apart.
int64_t stream_seed(AttrsView attrs, uint64_t stream) {
  const auto seed = static_cast<uint64_t>(attrs.get_int("seed"));
  const auto seed2 = static_cast<uint64_t>(attrs.get_int("seed2", 0));
  return static_cast<int64_t>(seed * 0xD1342543DE82EF95 + seed2 * 0xAF251AF3B0F025B5 + stream);
}

// The Box-Muller transform.
Values standard_normal(Graph graph, const Values& step, AttrsView attrs) {
  expect_operands(step, 0, 1);
  const DType dtype = dtype_named(attrs.get_string("dtype", "float32"));
  if (!is_float(dtype)) fail("attribute 'dtype' must be a float type, not ", dtype);
  const SymbolicType wide{is_half(dtype) ? DType::Float32 : dtype, attrs.get_extents("shape")};
  const Value nonzero = 1 - uniform(graph, step, wide, stream_seed(attrs, 0));
  const Value radius = apply("Sqrt", apply("Log", nonzero) * -2);
  const Value angle = uniform(graph, step, wide, stream_seed(attrs, 1)) * (2 * std::numbers::pi);
  return {cast(radius * apply("Cos", angle), dtype)};
}

}  // namespace

void register_random(const Registry& registry) {
  using enum Precision;
  define<dropout>(registry,
                  {"Dropout", "(x, [step]) -> (y, mask)", {"keep_prob", "seed"}, AsGiven});
  define<dropout_with_noise>(registry,
                             {"GkDropout", "(x, noise) -> (y, mask)", {"keep_prob"}, AsGiven});
  define<dropout_grad>(registry,
                       {"DropoutGrad", "(dy, mask): the gradient of Dropout", {"keep_prob"}});
  define<standard_normal>(registry, {"StandardNormal",
                                     "([step]): normal noise of mean 0 and variance 1",
                                     {"shape", "dtype", "seed", "seed2"},
                                     AsGiven});
}

}  // namespace fusewright::operators
