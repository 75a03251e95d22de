// Softmax, its logarithm, the loss built on them, and their gradients.
#include "nn/softmaxes.hpp"

#include "define.hpp"

namespace fusewright::operators {
namespace {

Ints softmax_axes(AttrsView attrs, Value x) {
  return checked_axes(attrs.get_ints("axis", {-1}), x.rank());
}

Value softmax(AttrsView attrs, Value x) {
  const Exponentials exponentials(x, softmax_axes(attrs, x));
  const Value y = exponentials.probabilities();
  return attrs.get_bool("zero_if_masked", false) ? exponentials.unless_masked(y) : y;
}

Value log_softmax(AttrsView attrs, Value x) {
  return Exponentials(x, softmax_axes(attrs, x)).log_probabilities();
}

Value log_softmax_grad(AttrsView attrs, Value y, Value dy) {
  expect_shape("dy", dy, y.extents());
  const Value total = sum_keeping(dy, softmax_axes(attrs, y));
  return dy - apply("Exp", y) * total;
}

Value softmax_grad_ext(AttrsView attrs, Value dy, Value y, Value scale) {
  expect_shape("dy", dy, y.extents());
  return (dy - sum_keeping(dy * y, softmax_axes(attrs, y))) * y * scale;
}

Values softmax_cross_entropy(AttrsView, Value x, Value label) {
  expect_shape("label", label, x.extents());
  const Ints classes = checked_axes({-1}, x.rank());
  const Exponentials exponentials(x, classes);
  const Value term = -exponentials.log_probabilities() * label;
  // A class masked out by a logit of -infinity costs nothing, unless it is the right one.
  const Value absent = apply("Equal", label, 0);
  const Value loss = sum_dropping(select(absent, scalar_like(x, 0), term), classes);
  return {loss, exponentials.probabilities() - label};
}

}  // namespace

void register_softmaxes(const Registry& registry) {
  define<softmax>(
      registry, {"Softmax", "(x): exp(x) over its sum along the axes", {"axis", "zero_if_masked"}});
  define<log_softmax>(registry, {"LogSoftmax", "(x): the logarithm of Softmax", {"axis"}});
  define<log_softmax_grad>(registry,
                           {"LogSoftmaxGrad", "(y, dy): the gradient of LogSoftmax", {"axis"}});
  define<softmax_grad_ext>(
      registry, {"SoftmaxGradExt", "(dy, y, scale): the gradient of Softmax, scaled", {"axis"}});
  define<softmax_cross_entropy>(registry,
                                {"SoftmaxCrossEntropyWithLogits",
                                 "(x, label) -> (loss, dx): the cross-entropy over the last axis"});
}

}  // namespace fusewright::operators
