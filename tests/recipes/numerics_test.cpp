// Where the obvious form of a recipe overflows, cancels or gives NaN; and what recipes refuse.
#include <complex>

#include "arrays.hpp"

namespace fusewright::test {
namespace {

Array floats(const Numbers& values, DType dtype = DType::Float32) {
  return {{std::ssize(values)}, values, dtype};
}
Array halves(const Numbers& values) { return floats(values, DType::Float16); }

TEST(Numerics, ReLUIsNotAProduct) {
  EXPECT_TRUE(is_near(result_of("ReLU", {floats({-INFINITY, INFINITY})}), {2}, {0, INFINITY}));
  EXPECT_TRUE(std::isnan(result_of("ReLU", {floats({NAN})}).values[0]));
  EXPECT_TRUE(is_near(result_of("ReluGrad", {floats({INFINITY}), floats({0})}), {1}, {0}));
}

TEST(Numerics, CrossEntropyHasNoCap) {
  const Arrays in = {floats({0, 100, -INFINITY}), floats({1, 0, 0})};
  EXPECT_TRUE(is_near(result_of("SoftmaxCrossEntropyWithLogits", in), {}, {100}));
  const Arrays binary = {floats({200, -200}), floats({0, 0})};
  EXPECT_TRUE(is_near(result_of("SigmoidCrossEntropyWithLogits", binary), {2}, {200, 0}));
}

TEST(Numerics, SoftmaxTakesLogitsBeyondFloat16) {
  const Array x = floats({1e5, 1e5, -INFINITY});
  EXPECT_TRUE(is_near(result_of("Softmax", {x}), {3}, {0.5, 0.5, 0}));
  EXPECT_NEAR(result_of("LogSoftmax", {x}).values[0], -std::log(2), 1e-6);
}

TEST(Numerics, GeLUAndItsGradientHoldInTheTails) {
  EXPECT_NEAR(result_of("GeLU", {floats({-6})}).values[0] / -8.43965e-11, 1, 1e-4);
  EXPECT_TRUE(is_near(result_of("GeLUGrad", {floats({1, 1}), floats({-1e30, 1e30})}), {2}, {0, 1}));
}

TEST(Numerics, VarianceSurvivesALargeMean) {
  const Arrays got =
      results_of("LayerNorm", {floats({10001, 9999}), floats({1, 1}), floats({0, 0})});
  EXPECT_TRUE(is_near(got[0], {2}, {1, -1}, 1e-6));
  EXPECT_TRUE(is_near(got[2], {1}, {1}));
}

// Each normalisation of the one row of x, with neutral parameters.
std::vector<std::pair<const char*, Numbers>> normalised(const Numbers& row) {
  const int64_t n = std::ssize(row);
  const Array x{{1, 1, n}, row, DType::Float32};
  const Array one = floats({1});
  const Array zero = floats({0});
  const Array ones = floats(Numbers(n, 1));
  const Attrs tiny{{"epsilon", 1e-12}};
  std::vector<std::pair<const char*, Numbers>> results;
  const auto add = [&](const char* op, const Arrays& operands, const Attrs& attrs) {
    results.emplace_back(op, result_of(op, operands, attrs).values);
  };
  add("Standardize", {x}, tiny);
  add("LayerNorm", {x, ones, floats(Numbers(n, 0))}, tiny);
  add("LayerNormalization", {x, ones}, tiny);
  add("InstanceNormalization", {x, one, zero}, tiny);
  add("GroupNormalization", {x, one, zero}, {{"epsilon", 1e-12}, {"num_groups", 1}});
  add("BatchNorm", {x, one, zero, zero, one}, {{"epsilon", 1e-12}, {"is_training", true}});
  add("BatchNormalization", {x, one, zero, zero, one}, {{"epsilon", 1e-12}, {"training", true}});
  add("MeanVarianceNormalization", {x}, {{"axes", Ints{2}}});
  return results;
}

TEST(Numerics, AConstantRowNormalisesToZero) {
  for (const double level : {3.3, -41.9, 1e30})
    for (const auto& [op, y] : normalised(Numbers(768, level))) EXPECT_EQ(y, Numbers(768, 0)) << op;
  EXPECT_EQ(results_of("Moments", {floats(Numbers(100, 0.7))})[2].values, Numbers{0});
}

TEST(Numerics, RowsMayBeFarFromZeroOrVeryLarge) {
  const double root = std::sqrt(0.5);
  for (const Numbers& row : {Numbers{1e7, 1e7, 1e7 + 1}, Numbers{-1e25, -1e25, 2e25}})
    for (const auto& [op, y] : normalised(row))
      EXPECT_TRUE(is_near(floats(y), {3}, {-root, -root, 2 * root}, 1e-6)) << op;
  const Arrays rms = {floats({3e30, -3e30}), floats({1, 1})};
  EXPECT_TRUE(is_near(result_of("RMSNormalization", rms), {2}, {1, -1}, 1e-6));
  const Arrays moments = results_of("Moments", {floats({-1e25, 0, 1e25})}, {{"correction", 1}});
  EXPECT_TRUE(is_near(moments[1], {}, {INFINITY}));
  EXPECT_TRUE(is_near(moments[2], {}, {1e25}, 1e-6));
  EXPECT_TRUE(
      is_near(results_of("Moments", {floats({-1e200, 1e200}, DType::Float64)})[2], {}, {1e200}));
}

TEST(Numerics, AMaskedRowMayGiveZeros) {
  const Array x{{2, 2}, {-INFINITY, -INFINITY, 0, -INFINITY}};
  EXPECT_TRUE(is_near(result_of("Softmax", {x}, {{"zero_if_masked", true}}), {2, 2}, {0, 0, 1, 0}));
  EXPECT_TRUE(std::isnan(result_of("Softmax", {x}).values[0]));
}

TEST(Numerics, HalvesAreWidenedInside) {
  const Arrays norm =
      results_of("LayerNorm", {halves({1000, -1000}), floats({1, 1}), floats({0, 0})});
  EXPECT_TRUE(is_near(norm[0], {2}, {1, -1}));
  EXPECT_EQ(norm[0].dtype, DType::Float16);
  EXPECT_TRUE(is_near(norm[2], {1}, {1e6}));
  EXPECT_TRUE(is_near(result_of("ReduceMean", {halves({60000, 60000})}), {}, {60000}));
  EXPECT_TRUE(is_near(result_of("AddN", {halves({60000}), halves({60000}), halves({-60000})}), {1},
                      {60000}));
  const Array big = {{1, 2}, {300, 400}, DType::Float16};
  const Attrs wide{{"transpose_b", true}, {"dst_type", "float32"}};
  EXPECT_TRUE(is_near(result_of("BatchMatMul", {big, big}, wide), {1, 1}, {250000}));
}

TEST(Numerics, LambGuardsItsQuotientWithTheSmallestFloat16) {
  const Arrays in = {halves({0x1p-24}), halves({0x1p-24}), halves({1}), halves({2}), halves({5})};
  EXPECT_TRUE(is_near(result_of("LambApplyWeightAssign", in), {1}, {4}));
}

TEST(Numerics, ComplexAbsAndDivDoNotOverflowInTheirSquares) {
  const OwnedGraph graph = parse(R"(
      input re: float32[2]
      input im: float32[2]
      z = Complex(re, im)
      w = Complex(im, re)
      size = Abs(z)
      ratio = Div(z, w)
      ratio_re = Real(ratio)
      ratio_im = Imag(ratio)
      output size
      output ratio_re
      output ratio_im)");
  pipeline("passes: [complex_expander]").run(graph);
  EXPECT_EQ(count(graph, "Complex"), 0U);
  const Type type{DType::Float32, {2}};
  const Tensors got =
      interpret(graph, {tensor_of(type, {3e30, 3e-30}), tensor_of(type, {4e30, 4e-30})});
  const std::complex<double> ratio = std::complex<double>(3, 4) / std::complex<double>(4, 3);
  for (const int64_t i : {0, 1}) {
    EXPECT_NEAR(got[0].get_float(i) / (i == 0 ? 5e30 : 5e-30), 1, 1e-6);
    EXPECT_NEAR(got[1].get_float(i), ratio.real(), 1e-6);
    EXPECT_NEAR(got[2].get_float(i), ratio.imag(), 1e-6);
  }
}

TEST(Recipes, ThoseWithOnnxNamesWarnOfAMisspeltAttribute) {
  ::testing::internal::CaptureStderr();
  const Array y = result_of("LeakyRelu", {floats({-100})}, {{"alhpa", 0.5}});
  const std::string warning = ::testing::internal::GetCapturedStderr();
  EXPECT_TRUE(is_near(y, {1}, {-1}, 1e-6));
  EXPECT_NE(warning.find("'alhpa'; it takes alpha; did you mean 'alpha'?"), std::string::npos)
      << warning;
}

TEST(Recipes, RefuseBadNodesByName) {
  const std::string inputs = "input x: float32[2, 3]\ninput v: float32[2]\ninput n: int32[2]\n";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"Softmax(x) {axes: [0]}", "unknown attribute 'axes'; it takes axis"},
      {"Softmax(x) {axis: 2}", "axis 2 is out of range"},
      {"Softmax(x) {axis: [1, -1]}", "twice"},
      {"Softmax(n)", "must be a float, not int32"},
      {"GeLU(x, x)", "takes 1 operand, not 2"},
      {"AddN()", "at least 1 operand"},
      {"FusedAdam(x)", "takes 10 operands"},
      {"BiasAdd(x, v)", "the bias must have the shape [3]"},
      {"BiasAddGrad(v)", "rank 2 or more"},
      {"BiasAddGrad(x) {format: FRACTAL_NZ}", "NCHW or NHWC"},
      {"Squeeze(x) {axis: 0}", "does not have length 1"},
      {"ExpandDims(x) {axis: 3}", "out of range"},
      {"Tile(x) {multiples: [-1, 1]}", "must not be negative"},
      {"SizedSlice(x) {begin: [0], size: [1]}", "one entry for each axis"},
      {"Dropout(x) {keep_prob: 0.0, seed: 1}", "keep_prob"},
      {"Conv2D(x, x)", "rank 4"},
  };
  for (const auto& each : cases)
    EXPECT_TRUE(fails_with([&] { parse(inputs + "y = " + each.first); }, each.second))
        << each.first;
}

}  // namespace
}  // namespace fusewright::test
