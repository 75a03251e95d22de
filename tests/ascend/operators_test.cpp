#include "support.hpp"

namespace {
namespace fw = fusewright;
namespace test = fusewright::test;

// Each output of the first half must equal its partner in the second.
void expect_equal_halves(const char* fwir) {
  const auto graph = test::parse(fwir);
  const auto outputs = test::interpret(graph, test::random_inputs(graph));
  const auto middle = outputs.begin() + std::ssize(outputs) / 2;
  EXPECT_TRUE(test::close({outputs.begin(), middle}, {middle, outputs.end()}, 1e-4));
}

TEST(AscendOperators, ConvolutionGradientsAreItsAdjoints) {
  expect_equal_halves(R"(input x: float64[2, 3, 8, 9]
    input w: float64[4, 3, 3, 2]
    input dy: float64[2, 4, 4, 3]
    y = Conv2D(x, w) {stride: [2, 3], dilation: [1, 2], pad_list: [1, 1, 0, 2]}
    dx = Conv2DBackpropInput(dy, w) {
      input_shape: [2, 3, 8, 9], stride: [2, 3], dilation: [1, 2], pad_list: [1, 1, 0, 2]}
    dw = Conv2DBackpropFilter(dy, x) {
      filter_shape: [4, 3, 3, 2], stride: [2, 3], dilation: [1, 2], pad_list: [1, 1, 0, 2]}
    py = Mul(y, dy)
    px = Mul(x, dx)
    pw = Mul(w, dw)
    ty = Reduce(py) {kind: sum, axes: [0, 1, 2, 3]}
    tx = Reduce(px) {kind: sum, axes: [0, 1, 2, 3]}
    tw = Reduce(pw) {kind: sum, axes: [0, 1, 2, 3]}
    output tx
    output tw
    output ty
    output again = ty)");
}

TEST(AscendOperators, TheHalvesOfBatchNormMakeTheWhole) {
  expect_equal_halves(R"(input x: float32[4, 3, 5, 5]
    input dy: float32[4, 3, 5, 5]
    input g: float32[3]
    input b: float32[3]
    s, q = BNTrainingReduce(x)
    y, m, v, mean, variance = BNTrainingUpdate(x, s, q, g, b, g, b)
    dg, db = BNTrainingUpdateGrad(dy, x, mean, variance)
    dx = BNTrainingReduceGrad(dy, x, dg, db, g, mean, variance)
    y2, m2, v2, mean2, scale = BatchNorm(x, g, b, g, b) {is_training: true}
    dx2, dg2, db2 = BatchNormGrad(dy, x, g, mean2, scale) {is_training: true}
    output y
    output m
    output v
    output dx
    output y2
    output m2
    output v2
    output dx2)");
}

TEST(AscendOperators, LayoutsRoundTripAndReductionsIgnoreTheirPadding) {
  expect_equal_halves(R"(input x: float32[2, 20, 3, 18]
    d = TransData(x) {dst_format: NC1HWC0}
    back = TransData(d) {src_format: NC1HWC0, shape: [2, 20, 3, 18]}
    z = TransData(x) {dst_format: FRACTAL_NZ}
    ez = Exp(z)
    masked = LayoutReduce(ez) {format: FRACTAL_NZ, shape: [2, 20, 3, 18], axis: [2, 3]}
    e = Exp(x)
    plain = Reduce(e) {kind: sum, axes: [2, 3]}
    output back
    output masked
    output same = x
    output plain)");
}

TEST(AscendOperators, LayoutsPutEachElementInItsPlace) {
  const auto graph = test::parse(R"(input x: float32[1, 20, 18, 19]
    a: float32[1, 2, 18, 19, 16] = TransData(x) {dst_format: NC1HWC0}
    b: float32[1, 20, 2, 2, 16, 16] = TransData(x) {dst_format: FRACTAL_NZ}
    output a
    output b)");
  const auto inputs = test::random_inputs(graph);
  const auto outputs = test::interpret(graph, inputs);
  const double element = inputs[0].get_float((17 * 18 + 2) * 19 + 18);
  EXPECT_EQ(outputs[0].get_float(((18 + 2) * 19 + 18) * 16 + 1), element);
  EXPECT_EQ(outputs[1].get_float((((17 * 2 + 1) * 2) * 16 + 2) * 16 + 2), element);
}

TEST(AscendOperators, SmallOnesGiveKnownValues) {
  const auto graph = test::parse(R"(x = Constant() {value: float32[1, 4] (1, -2, 3, 4)}
    ids = Constant() {value: int32[1, 4] (2, 0, 2, 0)}
    sums = UnsortedSegmentSum(x, ids) {num_segments: 3}
    part = StridedRead(x) {offset: 1, size: 2}
    placed = StridedWrite(part) {offset: 2, stride: 5}
    y, mask = ReLUV2(x)
    gradient = ReluGradV2(x, mask)
    turned = ConfusionTransposeD(x) {shape: [2, 2], perm: [1, 0]}
    output sums
    output placed
    output gradient
    output turned)");
  const auto outputs = test::interpret(graph, {});
  EXPECT_EQ(test::values_of(outputs[0]), (std::vector<double>{2, 0, 4}));
  EXPECT_EQ(test::values_of(outputs[1]), (std::vector<double>{0, 0, -2, 3, 0}));
  EXPECT_EQ(test::values_of(outputs[2]), (std::vector<double>{1, 0, 3, 4}));
  EXPECT_EQ(test::values_of(outputs[3]), (std::vector<double>{1, 3, -2, 4}));
}

}  // namespace
