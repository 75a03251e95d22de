// Each gradient against central differences of its forward operator, in float64.
#include "arrays.hpp"

namespace fusewright::test {
namespace {

// The graph's first input is `dy` and its first output `y`. Each further output, named dNAME, must
// be the gradient of sum(y * dy) with respect to the input NAME.
void expect_gradients(const std::string& fwir) {
  SCOPED_TRACE(fwir);
  constexpr double kStep = 1e-6;
  const OwnedGraph graph = parse(fwir);
  const Tensors inputs = random_inputs(graph, 7);
  const Tensors claimed = interpret(graph, inputs);
  const auto loss_with = [&](const Tensor& input, int64_t i, double value) {
    input.set_float(i, value);
    const Tensor y = interpret(graph, inputs).front();
    return sum_of(y.elements(), [&](int64_t j) { return y.get_float(j) * inputs[0].get_float(j); });
  };

  ASSERT_GT(claimed.size(), 1U);
  for (size_t k = 1; k < claimed.size(); ++k) {
    size_t position = 0;
    while (position < inputs.size() && "d" + graph.input(position).name() != graph.output_name(k))
      ++position;
    const Tensor& input = inputs.at(position);
    const Numbers measured = tabulate(input.elements(), [&](int64_t i) {
      const double centre = input.get_float(i);
      const double rise = loss_with(input, i, centre + kStep) - loss_with(input, i, centre - kStep);
      input.set_float(i, centre);
      return rise / (2 * kStep);
    });
    EXPECT_TRUE(is_near({claimed[k].shape(), values_of(claimed[k])}, input.shape(), measured, 2e-8))
        << graph.output_name(k);
  }
}

const std::string kMatrix = "input dy: float64[3, 4]\ninput x: float64[3, 4]\n";
const std::string kCube = "input dy: float64[2, 3, 3]\ninput x: float64[2, 3, 3]\n";

TEST(Gradient, OfOneOperand) {
  for (const char* nodes : {
           "y = GeLU(x)\ndx = GeLUGrad(dy, x, y)",
           "y = ReLU(x)\ndx = ReluGrad(dy, y)",
           "y = Sigmoid(x)\ndx = SigmoidGrad(y, dy)",
           "y = Tanh(x)\ndx = TanhGrad(y, dy)",
           "e = Exp(x)\ny = Sqrt(e)\nde = SqrtGrad(y, dy)\ndx = Mul(de, e)",
           "y = LogSoftmax(x)\ndx = LogSoftmaxGrad(y, dy)",
           "y = LogSoftmax(x) {axis: 0}\ndx = LogSoftmaxGrad(y, dy) {axis: 0}",
           "s = Constant() {value: float64[] (3)}\nz = Mul(x, s)\ny = Softmax(z) {axis: 1}\n"
           "dx = SoftmaxGradExt(dy, y, s) {axis: 1}",
           "y, mask = Dropout(x) {keep_prob: 0.6, seed: 1}\ndx = DropoutGrad(dy, mask) {keep_prob: "
           "0.6}",
       })
    expect_gradients(kMatrix + nodes + "\noutput y\noutput dx");
}

TEST(Gradient, OfStandardize) {
  expect_gradients(kCube + R"(
      y, mean, s, variance = Standardize(x) {axis: [0, 2]}
      dx = StandardizeGrad(dy, y, s) {axis: [0, 2]}
      output y
      output dx)");
}

TEST(Gradient, OfAttentionWithSharedHeads) {
  expect_gradients(R"(
      input dy: float64[1, 2, 3, 2]
      input q: float64[1, 2, 3, 2]
      input k: float64[1, 1, 4, 2]
      input v: float64[1, 1, 4, 2]
      input bias: float64[3, 4]
      y, a, b, c, d, sums = Attention(q, k, v, bias) {causal: true, log_sum_exp: true}
      dq, dk, dv = AttentionGrad(dy, q, k, v, y, sums, bias) {causal: true}
      output y
      output dq
      output dk
      output dv)");
}

TEST(Gradient, OfTheCrossEntropies) {
  expect_gradients(kMatrix + R"(
      input label: float64[3, 4]
      y = SigmoidCrossEntropyWithLogits(x, label)
      dx = SigmoidCrossEntropyWithLogitsGrad(x, label, dy)
      output y
      output dx)");
  expect_gradients(R"(
      input dy: float64[3, 1]
      input x: float64[3, 4]
      input scores: float64[3, 4]
      label = Softmax(scores)
      y, slope = SoftmaxCrossEntropyWithLogits(x, label)
      dx = Mul(slope, dy)
      output y
      output dx)");
}

TEST(Gradient, OfBroadcastExtremes) {
  for (const char* nodes : {"y = Max(a, b)\nda, db = MaximumGrad(a, b, dy)",
                            "y = Min(a, b)\nda, db = MinimumGrad(a, b, dy)"})
    expect_gradients(
        text("input dy: float64[2, 3, 4]\ninput a: float64[2, 1, 4]\ninput b: float64[3, 1]\n",
             nodes, "\noutput y\noutput da\noutput db"));
}

TEST(Gradient, OfBiasAdd) {
  for (const char* format : {" {format: NCHW}\n", " {format: NHWC}\n"})
    expect_gradients(text(kCube, "input b: float64[3]\ny = BiasAdd(x, b)", format,
                          "db = BiasAddGrad(dy)", format, "output y\noutput db"));
}

const std::string kParameters = "input gamma: float64[3]\ninput beta: float64[3]\n";
const std::string kNormOutputs = "output y\noutput dx\noutput dgamma\noutput dbeta";

TEST(Gradient, OfLayerNorm) {
  for (const char* attrs : {" {epsilon: 0.01}\n", " {begin_norm_axis: 1, begin_params_axis: 2}\n"})
    expect_gradients(text(kCube, kParameters, "y, mean, variance = LayerNorm(x, gamma, beta)",
                          attrs, "dx, dgamma, dbeta = LayerNormGrad(x, dy, variance, mean, gamma)",
                          attrs, kNormOutputs));
}

TEST(Gradient, OfBatchNorm) {
  const std::string inputs = kCube + kParameters + "input m: float64[3]\nv = Exp(m)\n";
  for (const char* format : {"NCHW", "NHWC"}) {
    const std::string training = text(" {is_training: true, format: ", format, "}\n");
    expect_gradients(text(inputs, "y, new_m, new_v, mean, scale = BatchNorm(x, gamma, beta, m, v)",
                          training, "dx, dgamma, dbeta = BatchNormGrad(dy, x, gamma, mean, scale)",
                          training, kNormOutputs));
    const std::string inference = text(" {epsilon: 0.01, format: ", format, "}\n");
    expect_gradients(text(inputs, "y = BatchNorm(x, gamma, beta, m, v)", inference,
                          "dx, dgamma, dbeta = BatchNormGrad(dy, x, gamma, m, v)", inference,
                          kNormOutputs));
  }
}

}  // namespace
}  // namespace fusewright::test
