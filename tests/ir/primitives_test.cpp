// The primitives against values worked out by hand. The cases are in primitives.txt.
#include <cmath>
#include <fstream>

#include "support.hpp"

namespace fusewright::test {
namespace {

std::vector<std::string> split(const std::string& line, std::string_view separator) {
  std::vector<std::string> pieces;
  for (size_t start = 0; start <= line.size();) {
    const size_t end = std::min(line.find(separator, start), line.size());
    pieces.push_back(line.substr(start, end - start));
    start = end + separator.size();
  }
  return pieces;
}

// "Op {attrs} | operand | operand", evaluated.
Tensors evaluate_call(const std::string& call) {
  const std::vector<std::string> pieces = split(call, " | ");
  std::string fwir;
  std::string operands;
  for (size_t i = 1; i < pieces.size(); ++i) {
    fwir += text('x', i, " = Constant() {value: ", pieces[i], "}\n");
    operands += text('x', i, ", ");
  }
  const std::string op = pieces[0].substr(0, pieces[0].find(' '));
  fwir += text(op == "Sort" ? "y, z = " : "y = ", op, '(', operands, ')',
               pieces[0].substr(op.size()), "\noutput y\n", op == "Sort" ? "output z\n" : "");
  return interpret(parse(fwir), {});
}

Tensor literal(const std::string& tensor) {
  return evaluate_call(text("Constant {value: ", tensor, '}'))[0];
}

std::string printed(const Tensors& tensors) {
  const OwnedGraph graph(host().handle());
  for (const Tensor& tensor : tensors) graph.constant(tensor);
  return graph.print();
}

void check_case(const std::string& line) {
  SCOPED_TRACE(line);
  if (const auto sides = split(line, " !! "); sides.size() == 2) {
    EXPECT_TRUE(fails_with([&] { evaluate_call(sides[0]); }, sides[1]));
    return;
  }
  const bool is_exact = line.find(" => ") != std::string::npos;
  const std::vector<std::string> sides = split(line, is_exact ? " => " : " ~> ");
  ASSERT_EQ(sides.size(), 2U);
  Tensors expected;
  for (const std::string& tensor : split(sides[1], " | ")) expected.push_back(literal(tensor));
  const Tensors got = evaluate_call(sides[0]);
  EXPECT_TRUE(close(got, expected, is_exact ? 0 : 2e-7)) << printed(got);
}

TEST(Primitives, GiveTheValuesWorkedOutByHand) {
  std::ifstream file(PRIMITIVE_CASES);
  std::vector<std::string> cases;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("  ")) {
      cases.back() += line.substr(1);
    } else if (!line.empty() && line[0] != '#') {
      cases.push_back(line);
    }
  }
  ASSERT_GT(cases.size(), 100U);
  for (const std::string& line : cases) EXPECT_NO_THROW(check_case(line)) << line;
}

TEST(Primitives, StoreCanonicalAttributes) {
  const OwnedGraph graph = parse(R"(
    input x: float32[2, 3, 4]
    y = Reduce(x) {kind: sum, axes: [-1, 0]}
    z = Slice(x) {starts: [1, 9, 3], steps: [99, 5, -2], shape: [1, 0, 2]})");
  const Attrs reduce{{"kind", "sum"}, {"axes", Ints{0, 2}}, {"keep_dims", false}};
  EXPECT_TRUE(graph.nodes()[0].attrs() == reduce);
  EXPECT_EQ(graph.nodes()[1].attrs().get_ints("starts"), (Ints{1, 0, 3}));
  EXPECT_EQ(graph.nodes()[1].attrs().get_ints("steps"), (Ints{1, 1, -2}));
}

TEST(Primitives, OnComplexValuesAreRecipesUnlessTheyOnlyCarryThem) {
  const OwnedGraph graph = parse(R"(
    input z: complex64[2]
    input x: float32[2]
    a = Mul(z, z)
    b = Cast(x) {to: complex64}
    c = Concat(a, b) {axis: 0}
    d = Real(c))");
  std::vector<OpClass> classes;
  for (const Node node : graph.nodes()) classes.push_back(node.op_class());
  EXPECT_EQ(classes, (std::vector{OpClass::Recipe, OpClass::Recipe, OpClass::Movement,
                                  OpClass::Elementwise}));
}

TEST(Primitives, HalfTypesSurviveWideningAndRoundHalfwayToEven) {
  for (const DType half : {DType::Float16, DType::BFloat16}) {
    const Tensor pair(Type{half, {2}});
    const Tensor result(Type{half, {}});
    const auto rounded = [&](double number) {
      result.set_float(0, number);
      return *result.data<uint16_t>();
    };
    auto* bits = pair.data<uint16_t>();
    for (bits[0] = 0, bits[1] = 1; std::isfinite(pair.get_float(1)); ++bits[0], ++bits[1]) {
      const double middle = (pair.get_float(0) + pair.get_float(1)) / 2;
      ASSERT_EQ(rounded(-pair.get_float(1)), bits[1] | 0x8000);
      ASSERT_EQ(rounded(middle), bits[bits[0] % 2]);
      ASSERT_EQ(rounded(std::nextafter(middle, 0)), bits[0]);
      ASSERT_EQ(rounded(std::nextafter(middle, INFINITY)), bits[1]);
    }
    EXPECT_EQ(bits[1], half == DType::Float16 ? 0x7C00 : 0x7F80);
  }
}

// Sizes that are no multiple of a tile, a strip or a block.
TEST(Primitives, LargeMatMulAndTransposeAgreeWithPlainLoops) {
  const OwnedGraph graph = parse(R"(
    input a: float64[7, 531]
    input b: float64[71, 531]
    bt = Transpose(b) {perm: [1, 0]}
    y = MatMul(a, bt)
    output y)");
  const Tensors inputs = random_inputs(graph);
  const Tensor y = interpret(graph, inputs)[0];
  for (int64_t i = 0; i < y.elements(); ++i) {
    double sum = 0;
    for (int64_t k = 0; k < 531; ++k)
      sum +=
          inputs[0].data<double>()[i / 71 * 531 + k] * inputs[1].data<double>()[i % 71 * 531 + k];
    ASSERT_NEAR(y.get_float(i), sum, 1e-12) << i;
  }
}

}  // namespace
}  // namespace fusewright::test
