// Batch norm in training, in the four steps that Ascend fuses with its convolutions.
#include "axes.hpp"
#include "define.hpp"
#include "nn/statistics.hpp"

namespace fusewright::operators {
namespace {

Values bn_training_reduce(AttrsView attrs, Value x) {
  const Ints axes = Channels(attrs, x).other_axes();
  return {sum_dropping(x, axes), sum_dropping(x * x, axes)};
}

Values bn_training_update(AttrsView attrs, Value x, Value sum, Value square_sum, Value gamma,
                          Value beta, Value moving_mean, Value moving_variance) {
  const Channels channels(attrs, x);
  for (const Value vector : {sum, square_sum, gamma, moving_mean, moving_variance})
    channels.spread("each vector", vector);
  const Value count = count_over(x, channels.other_axes());
  const Value mean = sum / count;
  const Value variance = apply("Max", square_sum / count - mean * mean, 0);
  const Value gain = gamma * apply("Rsqrt", variance + attrs.get_float("epsilon", kUsualEpsilon));
  const Value centred = x - channels.spread("the mean", mean);
  const Value y = centred * channels.spread("gamma", gain) + channels.spread("beta", beta);
  const double factor = attrs.get_float("factor", 0.1);
  return {y, blend(moving_mean, mean, factor),
          blend(moving_variance, unbiased(variance, count), factor), mean, variance};
}

struct Normalised {
  Normalised(AttrsView attrs, Value dy, Value x, Value mean, Value variance) : channels(attrs, x) {
    expect_shape("dy", dy, x.extents());
    const double epsilon = attrs.get_float("epsilon", kUsualEpsilon);
    scale = apply("Rsqrt", channels.spread("the variance", variance) + epsilon);
    value = (x - channels.spread("the mean", mean)) * scale;
  }

  Channels channels;
  Value scale;
  Value value;
};

Values bn_training_update_grad(AttrsView attrs, Value dy, Value x, Value mean, Value variance) {
  const Normalised normalised(attrs, dy, x, mean, variance);
  const Ints& axes = normalised.channels.other_axes();
  return {sum_dropping(dy * normalised.value, axes), sum_dropping(dy, axes)};
}

Value bn_training_reduce_grad(AttrsView attrs, Value dy, Value x, Value dgamma, Value dbeta,
                              Value gamma, Value mean, Value variance) {
  const Normalised normalised(attrs, dy, x, mean, variance);
  const Channels& channels = normalised.channels;
  const Value count = count_over(x, channels.other_axes());
  const Value gradient =
      through_statistics(dy, normalised.value, channels.spread("dbeta", dbeta) / count,
                         channels.spread("dgamma", dgamma) / count);
  return gradient * (channels.spread("gamma", gamma) * normalised.scale);
}

}  // namespace

void register_ascend_batch_norm(const Registry& registry) {
  define<bn_training_reduce>(registry, {.name = "BNTrainingReduce",
                                        .summary = "(x) -> (sum, square_sum) by channel",
                                        .attributes = {"format"},
                                        .typed_like = {kUnrounded, kUnrounded}});
  define<bn_training_update>(
      registry, {.name = "BNTrainingUpdate",
                 .summary = "(x, sum, square_sum, gamma, beta, mean, variance) -> y, the new "
                            "moving statistics, and the batch's mean and variance",
                 .attributes = {"epsilon", "factor", "format"},
                 .typed_like = {0, 5, 6, 1, 1}});
  define<bn_training_update_grad>(registry,
                                  {.name = "BNTrainingUpdateGrad",
                                   .summary = "(dy, x, mean, variance) -> (dgamma, dbeta)",
                                   .attributes = {"epsilon", "format"},
                                   .typed_like = {2, 2}});
  define<bn_training_reduce_grad>(registry, {"BNTrainingReduceGrad",
                                             "(dy, x, dgamma, dbeta, gamma, mean, variance) -> dx",
                                             {"epsilon", "format"}});
}

}  // namespace fusewright::operators
