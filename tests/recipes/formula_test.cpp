// Each recipe against its textbook formula in float64. The gradients are in gradient_test.cpp.
#include <numbers>

#include "arrays.hpp"

namespace fusewright::test {
namespace {

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

struct Pointwise {
  const char* op;
  size_t operands;
  double (*formula)(double, double, double, double);
};

const std::vector<Pointwise> kPointwise = {
    {"AddN", 4, [](double a, double b, double c, double d) { return a + b + c + d; }},
    {"AssignAdd", 2, [](double p, double x, double, double) { return p + x; }},
    {"Erfc", 1, [](double x, double, double, double) { return 1 - std::erf(x); }},
    {"Sigmoid", 1, [](double x, double, double, double) { return logistic(x); }},
    {"GeLU", 1,
     [](double x, double, double, double) {
       return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
     }},
    {"GeLUGrad", 3,
     [](double dy, double x, double, double) {
       const double k = std::sqrt(2 / std::numbers::pi);
       const double t = std::tanh(k * (x + 0.044715 * x * x * x));
       return dy * ((1 + t) / 2 + x / 2 * (1 - t * t) * k * (1 + 0.134145 * x * x));
     }},
    {"Square", 1, [](double x, double, double, double) { return std::pow(x, 2); }},
    {"SquaredDifference", 2, [](double x, double y, double, double) { return std::pow(x - y, 2); }},
    {"FusedMulAdd", 3, [](double x, double y, double z, double) { return std::fma(x, y, z); }},
    {"Identity", 1, [](double x, double, double, double) { return x; }},
    {"OnesLike", 1, [](double, double, double, double) { return 1.0; }},
    {"ReLU", 1, [](double x, double, double, double) { return x > 0 ? x : 0; }},
    {"ReluGrad", 2, [](double dy, double y, double, double) { return y > 0 ? dy : 0; }},
    {"SigmoidGrad", 2, [](double y, double dy, double, double) { return dy * (y - y * y); }},
    {"TanhGrad", 2, [](double y, double dy, double, double) { return dy - dy * y * y; }},
    {"SqrtGrad", 2, [](double y, double dy, double, double) { return 0.5 * dy / y; }},
    {"SigmoidCrossEntropyWithLogits", 2,
     [](double x, double z, double, double) {
       return -z * std::log(logistic(x)) - (1 - z) * std::log(1 - logistic(x));
     }},
    {"SigmoidCrossEntropyWithLogitsGrad", 3,
     [](double x, double z, double dout, double) { return (logistic(x) - z) * dout; }},
};

TEST(Formula, PointwiseOperators) {
  const Arrays all = {drawn({5, 7}, 1), drawn({5, 7}, 2), drawn({5, 7}, 3), drawn({5, 7}, 4)};
  for (const Pointwise& each : kPointwise) {
    const Numbers expected = tabulate(35, [&](size_t i) {
      return each.formula(all[0].values[i], all[1].values[i], all[2].values[i], all[3].values[i]);
    });
    const Arrays operands(all.begin(), all.begin() + static_cast<ptrdiff_t>(each.operands));
    EXPECT_TRUE(is_near(result_of(each.op, operands), {5, 7}, expected)) << each.op;
  }
}

TEST(Formula, ClipByNormNoDivSum) {
  const Array x = {{4}, {-3, 0, 0.25, 9}};
  EXPECT_TRUE(is_near(result_of("ClipByNormNoDivSum", {x, number(0), number(1), number(-1)}), {4},
                      {-1, 0, 0.5, 3}));
}

TEST(Formula, Shapes) {
  const Array x = {{2, 1, 3}, {1, 2, 3, 4, 5, 6}};
  EXPECT_TRUE(
      is_near(result_of("ExpandDims", {x}, {{"axis", Ints{0, -1}}}), {1, 2, 1, 3, 1}, x.values));
  EXPECT_TRUE(is_near(result_of("Squeeze", {x}), {2, 3}, x.values));
  EXPECT_TRUE(is_near(result_of("Squeeze", {{{1, 1}, {7}}}, {{"axis", -1}}), {1}, {7}));
  EXPECT_TRUE(is_near(result_of("Tile", {x}, {{"multiples", Ints{1, 2, 1}}}), {2, 2, 3},
                      {1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6}));
  EXPECT_TRUE(is_near(result_of("Tile", {{{2}, {1, 2}}}, {{"multiples", Ints{2, 2}}}), {2, 4},
                      {1, 2, 1, 2, 1, 2, 1, 2}));
  const Attrs to_the_end{{"begin", Ints{1, 0, 1}}, {"size", Ints{1, -1, -1}}};
  EXPECT_TRUE(is_near(result_of("SizedSlice", {x}, to_the_end), {1, 1, 2}, {5, 6}));
}

TEST(Formula, SumsAndMeans) {
  const Array x = {{2, 3}, {1, 2, 3, 4, 5, 6}};
  const Array y = {{2, 3}, {1, 0, 3, 0, 5, 6}};
  EXPECT_TRUE(is_near(result_of("ReduceMean", {x}), {}, {3.5}));
  EXPECT_TRUE(
      is_near(result_of("ReduceMean", {x}, {{"axis", -1}, {"keep_dims", true}}), {2, 1}, {2, 5}));
  EXPECT_TRUE(is_near(result_of("SquareSumV1", {x}, {{"axis", 0}}), {3}, {17, 29, 45}));
  EXPECT_TRUE(is_near(results_of("SquareSumAll", {x, y})[0], {}, {91}));
  EXPECT_TRUE(is_near(results_of("SquareSumAll", {x, y})[1], {}, {71}));
  EXPECT_TRUE(is_near(result_of("EqualCount", {x, y}), {}, {4}));
}

TEST(Formula, ATieSendsTheGradientToX) {
  const Arrays operands = {{{3}, {1, 2, 3}}, number(2), {{3}, {10, 20, 40}}};
  EXPECT_TRUE(is_near(results_of("MaximumGrad", operands)[0], {3}, {0, 20, 40}));
  EXPECT_TRUE(is_near(results_of("MaximumGrad", operands)[1], {}, {10}));
  EXPECT_TRUE(is_near(results_of("MinimumGrad", operands)[0], {3}, {10, 20, 0}));
  EXPECT_TRUE(is_near(results_of("MinimumGrad", operands)[1], {}, {40}));
}

TEST(Formula, BiasAddAndItsGradientAgreeOnTheChannelAtRankThree) {
  const Array x = {{1, 2, 2}, {1, 2, 3, 4}};
  const Array bias = {{2}, {10, 20}};
  const Attrs last{{"format", "NHWC"}};
  EXPECT_TRUE(is_near(result_of("BiasAdd", {x, bias}), x.shape, {11, 12, 23, 24}));
  EXPECT_TRUE(is_near(result_of("BiasAddGrad", {x}), {2}, {3, 7}));
  EXPECT_TRUE(is_near(result_of("BiasAdd", {x, bias}, last), x.shape, {11, 22, 13, 24}));
  EXPECT_TRUE(is_near(result_of("BiasAddGrad", {x}, last), {2}, {4, 6}));
}

TEST(Formula, Softmaxes) {
  const Array x = drawn({3, 5}, 1);
  const Array label = drawn({3, 5}, 2, 0, 1);
  const auto power = [&](size_t i) { return std::exp(x.values[i]); };
  const auto by_row = [&](size_t i) {
    return power(i) / sum_of(5, [&](size_t j) { return power(i / 5 * 5 + j); });
  };
  const auto log_by_column = [&](size_t i) {
    return std::log(power(i) / sum_of(3, [&](size_t j) { return power(j * 5 + i % 5); }));
  };
  EXPECT_TRUE(is_near(result_of("Softmax", {x}), x.shape, tabulate(15, by_row)));
  EXPECT_TRUE(is_near(result_of("Softmax", {x}, {{"axis", Ints{0, 1}}}), x.shape,
                      tabulate(15, [&](size_t i) { return power(i) / sum_of(15, power); })));
  EXPECT_TRUE(
      is_near(result_of("LogSoftmax", {x}, {{"axis", 0}}), x.shape, tabulate(15, log_by_column)));

  const Arrays entropy = results_of("SoftmaxCrossEntropyWithLogits", {x, label});
  const auto loss = [&](size_t row) {
    return -sum_of(
        5, [&](size_t j) { return label.values[row * 5 + j] * std::log(by_row(row * 5 + j)); });
  };
  EXPECT_TRUE(is_near(entropy[0], {3}, tabulate(3, loss)));
  EXPECT_TRUE(is_near(entropy[1], x.shape,
                      tabulate(15, [&](size_t i) { return by_row(i) - label.values[i]; })));
}

TEST(Formula, LayerNorm) {
  const Array x = drawn({2, 3, 4}, 1);
  const Array gamma = drawn({4}, 2);
  const Array beta = drawn({4}, 3);
  const Numbers mean = tabulate(2, [&](size_t row) {
    return sum_of(12, [&](size_t j) { return x.values[row * 12 + j]; }) / 12;
  });
  const Numbers variance = tabulate(2, [&](size_t row) {
    return sum_of(12, [&](size_t j) { return std::pow(x.values[row * 12 + j] - mean[row], 2); }) /
           12;
  });
  const Numbers y = tabulate(24, [&](size_t i) {
    return (x.values[i] - mean[i / 12]) / std::sqrt(variance[i / 12] + 0.01) * gamma.values[i % 4] +
           beta.values[i % 4];
  });
  const Arrays got =
      results_of("LayerNorm", {x, gamma, beta},
                 {{"begin_norm_axis", 1}, {"begin_params_axis", 2}, {"epsilon", 0.01}});
  EXPECT_TRUE(is_near(got[0], x.shape, y));
  EXPECT_TRUE(is_near(got[1], {2, 1, 1}, mean));
  EXPECT_TRUE(is_near(got[2], {2, 1, 1}, variance));
}

TEST(Formula, BatchNorm) {
  const Arrays in = {drawn({2, 3, 4}, 1), drawn({3}, 2), drawn({3}, 3), drawn({3}, 4),
                     drawn({3}, 5, 1, 2)};
  const auto element = [&](size_t c, size_t j) { return in[0].values[j / 4 * 12 + c * 4 + j % 4]; };
  const Numbers mean =
      tabulate(3, [&](size_t c) { return sum_of(8, [&](size_t j) { return element(c, j); }) / 8; });
  const Numbers variance = tabulate(3, [&](size_t c) {
    return sum_of(8, [&](size_t j) { return std::pow(element(c, j) - mean[c], 2); }) / 8;
  });
  const auto y = [&](const Numbers& centre, const Numbers& spread) {
    return tabulate(24, [&](size_t i) {
      const size_t c = i / 4 % 3;
      return in[1].values[c] * (in[0].values[i] - centre[c]) / std::sqrt(spread[c] + 0.01) +
             in[2].values[c];
    });
  };
  EXPECT_TRUE(is_near(result_of("BatchNorm", in, {{"epsilon", 0.01}}), in[0].shape,
                      y(in[3].values, in[4].values)));

  const Arrays got =
      results_of("BatchNorm", in, {{"is_training", true}, {"epsilon", 0.01}, {"momentum", 0.25}});
  EXPECT_TRUE(is_near(got[0], in[0].shape, y(mean, variance)));
  EXPECT_TRUE(is_near(got[1], {3},
                      tabulate(3, [&](size_t c) { return 0.75 * in[3].values[c] + mean[c] / 4; })));
  EXPECT_TRUE(is_near(got[2], {3}, tabulate(3, [&](size_t c) {
                        return 0.75 * in[4].values[c] + variance[c] * 2 / 7;
                      })));
  EXPECT_TRUE(is_near(got[3], {3}, mean));
  EXPECT_TRUE(is_near(got[4], {3},
                      tabulate(3, [&](size_t c) { return 1 / std::sqrt(variance[c] + 0.01); })));
}

struct OptimiserStep : ::testing::Test {
  const Array p = drawn({6}, 1);
  const Array m = drawn({6}, 2);
  const Array v = drawn({6}, 3, 0, 1);
  const Array g = drawn({6}, 4);
  const Numbers new_m =
      tabulate(6, [&](size_t i) { return 0.9 * m.values[i] + 0.1 * g.values[i]; });
  const Numbers new_v =
      tabulate(6, [&](size_t i) { return 0.8 * v.values[i] + 0.2 * std::pow(g.values[i], 2); });
};

TEST_F(OptimiserStep, Adam) {
  for (const double decay : {0.0, 0.3}) {
    Arrays in = {number(0.9), number(0.1), number(0.8), number(0.2), number(0.01),
                 number(0.5), p,           m,           v,           g};
    if (decay != 0) in.push_back(number(decay));
    const Arrays got = results_of(decay != 0 ? "FusedAdamWeightDecay" : "FusedAdam", in);
    const Numbers new_p = tabulate(6, [&](size_t i) {
      return p.values[i] * (1 - 0.5 * decay) - 0.5 * new_m[i] / (std::sqrt(new_v[i]) + 0.01);
    });
    EXPECT_TRUE(is_near(got[0], {6}, new_p));
    EXPECT_TRUE(is_near(got[1], {6}, new_m));
    EXPECT_TRUE(is_near(got[2], {6}, new_v));
  }
}

TEST_F(OptimiserStep, Lamb) {
  const Arrays got = results_of("LambApplyOptimizerAssign",
                                {g, v, m, p, number(0.9), number(0.1), number(0.8), number(0.2),
                                 number(0.01), number(3), number(1), number(0.3)});
  const Numbers update = tabulate(6, [&](size_t i) {
    return new_m[i] / (1 - 0.729) / (std::sqrt(new_v[i] / (1 - 0.512)) + 0.01) + 0.3 * p.values[i];
  });
  EXPECT_TRUE(is_near(got[0], {6}, update));
  EXPECT_TRUE(is_near(got[1], {6}, new_v));
  EXPECT_TRUE(is_near(got[2], {6}, new_m));

  for (const auto& norms_and_trust : {Numbers{3, 2, 1.5}, {0, 2, 1}, {3, 0, 1}}) {
    const Arrays in = {number(norms_and_trust[0]), number(norms_and_trust[1]), number(0.5), g, p};
    const auto new_p = [&](size_t i) {
      return p.values[i] - norms_and_trust[2] * 0.5 * g.values[i];
    };
    EXPECT_TRUE(is_near(result_of("LambApplyWeightAssign", in), {6}, tabulate(6, new_p)));
  }
}

TEST(Formula, BatchMatMul) {
  for (const int64_t depth : {1, 3}) {
    const Array a = drawn({2, depth, 4}, 1);
    const Array b = drawn({5, depth}, 2);
    const Numbers expected = tabulate(40, [&](size_t i) {
      return sum_of(depth, [&](size_t k) {
        return a.values[(i / 20 * depth + k) * 4 + i / 5 % 4] * b.values[i % 5 * depth + k];
      });
    });
    const Attrs transposed{{"transpose_a", true}, {"transpose_b", true}};
    EXPECT_TRUE(is_near(result_of("BatchMatMul", {a, b}, transposed), {2, 4, 5}, expected));
  }
}

TEST(Formula, Conv2D) {
  const Array x = drawn({1, 4, 5, 2}, 1);
  const Array w = drawn({3, 2, 3, 2}, 2);
  // With stride 2, `same` pads nothing above and one column to the left.
  const Numbers expected = tabulate(18, [&](size_t i) {
    return sum_of(12, [&](size_t k) {
      const size_t row = i / 9 * 2 + k / 6;
      const size_t column = i / 3 % 3 * 2 + k / 2 % 3 - 1;
      return column < 5 ? x.values[(row * 5 + column) * 2 + k % 2] * w.values[i % 3 * 12 + k] : 0;
    });
  });
  for (const Attrs& attrs : {Attrs{{"pad_mode", "same"}}, Attrs{{"pad_list", Ints{0, 0, 1, 1}}}}) {
    attrs.set("format", "NHWC");
    attrs.set("stride", 2);
    EXPECT_TRUE(is_near(result_of("Conv2D", {x, w}, attrs), {1, 2, 3, 3}, expected));
  }

  const Array pixels = {{1, 2, 1, 2}, {1, 2, 3, 4}};
  EXPECT_TRUE(is_near(result_of("Conv2D", {pixels, {{1, 1, 1, 2}, {10, 1}}}, {{"format", "NHWC"}}),
                      {1, 2, 1, 1}, {12, 34}));
  EXPECT_TRUE(
      is_near(result_of("Conv2D", {pixels, {{1, 2, 1, 1}, {10, 1}}}), {1, 1, 1, 2}, {13, 24}));
}

TEST(Formula, DropoutWithGivenNoise) {
  const Attrs attrs{{"keep_prob", 0.25}};
  const Arrays got =
      results_of("GkDropout", {{{3}, {1, 2, INFINITY}}, {{3}, {0, 0.25, 0.3}}}, attrs);
  EXPECT_TRUE(is_near(got[0], {3}, {4, 8, 0}));
  EXPECT_TRUE(is_near(got[1], {3}, {1, 1, 0}));
  EXPECT_TRUE(is_near(result_of("DropoutGrad", {{{3}, {1, 2, 3}}, got[1]}, attrs), {3}, {4, 8, 0}));
}

TEST(Random, DropoutIsAFunctionOfSeedAndStep) {
  const Array x = {{4000}, Numbers(4000, 3)};
  const auto dropped = [&](int64_t seed, double step) {
    return results_of("Dropout", {x, number(step, DType::Int64)},
                      {{"keep_prob", 0.75}, {"seed", seed}});
  };
  const Arrays got = dropped(1, 0);
  EXPECT_NEAR(sum_of(4000, [&](size_t i) { return got[1].values[i]; }), 3000, 110);
  EXPECT_TRUE(
      is_near(got[0], x.shape, tabulate(4000, [&](size_t i) { return 4 * got[1].values[i]; })));
  EXPECT_EQ(dropped(1, 0)[1].values, got[1].values);
  EXPECT_NE(dropped(2, 0)[1].values, got[1].values);
  EXPECT_NE(dropped(1, 1)[1].values, got[1].values);
  EXPECT_TRUE(
      fails_with([&] { results_of("Dropout", {x}, {{"keep_prob", 0.5}}); }, "'seed' is missing"));
}

TEST(Random, StandardNormalHasTheMomentsOfANormal) {
  constexpr size_t kCount = 20000;
  const auto noise = [&](int64_t seed, int64_t seed2) {
    return result_of("StandardNormal", {},
                     {{"shape", Ints{kCount}}, {"seed", seed}, {"seed2", seed2}})
        .values;
  };
  const Numbers first = noise(1, 0);
  const auto moment = [&](int order) {
    return sum_of(kCount, [&](size_t i) { return std::pow(first[i], order); }) / kCount;
  };
  EXPECT_NEAR(moment(1), 0, 0.03);
  EXPECT_NEAR(moment(2), 1, 0.04);
  EXPECT_NEAR(moment(4), 3, 0.3);
  EXPECT_EQ(noise(1, 0), first);
  for (const Numbers& other : {noise(2, 0), noise(1, 1)})
    EXPECT_NEAR(sum_of(kCount, [&](size_t i) { return first[i] * other[i]; }) / kCount, 0, 0.03);
}

}  // namespace
}  // namespace fusewright::test
