// What patterns match, and what replacements build.
#include <fusewright/rewrite.hpp>

#include "support.hpp"

namespace fusewright {
namespace {

// A value as a formula, such as "Add(x, Neg(y))".
std::string formula(Value value) {
  const std::optional<Node> node = value.producer();
  if (!node) return value.name();
  if (const Tensor constant = value.constant()) return text(constant.get_float(0));
  std::string operands;
  for (const Value operand : node->inputs())
    operands += text(operands.empty() ? "" : ", ", formula(operand));
  return text(node->op(), '(', operands, ')', value.index() > 0 ? text('#', value.index()) : "");
}

// The graph's outputs after the rules, which must not change its results.
std::string rewritten(const std::string& rules, const std::string& nodes,
                      const char* inputs = "input x: float32[3, 3]\ninput y: float32[3, 3]\n") {
  const OwnedGraph graph = test::parse(inputs + nodes);
  const Tensors given = test::random_inputs(graph);
  const Tensors expected = test::interpret(graph, given);
  Rules(rules).apply(graph);
  graph.verify();
  EXPECT_TRUE(test::close(test::interpret(graph, given), expected, 1e-3));
  std::string outputs;
  for (const Value output : graph.outputs())
    outputs += text(outputs.empty() ? "" : "; ", formula(output));
  return outputs;
}

TEST(Matcher, TriesBothOrdersOfEachCommutativeOperator) {
  const char* rule = "rule factor: a * b + a * c -> a * (b + c)";
  EXPECT_EQ(rewritten(rule, "n = Neg(y)\np = Mul(y, x)\nq = Mul(n, x)\nr = Add(p, q)\noutput r"),
            "Mul(x, Add(y, Neg(y)))");
  EXPECT_EQ(rewritten("rule r: -a - b -> -(a + b)", "n = Neg(y)\nr = Sub(x, n)\noutput r"),
            "Sub(x, Neg(y))");
}

TEST(Matcher, MatchesConstantsByValueSignAndTolerance) {
  const auto with = [](const char* rule, const char* number) {
    return rewritten(
        rule, text("c = Constant() {value: float32[3] (", number, ")}\nr = Add(x, c)\noutput r"));
  };
  EXPECT_EQ(with("rule r: a + -0.0 -> a", "-0.0"), "x");
  EXPECT_EQ(with("rule r: a + -0.0 -> a", "0"), "Add(x, 0)");
  EXPECT_EQ(with("rule r: a + 0.1 -> a - -0.1", "0.1"), "Sub(x, -0.1)");
  EXPECT_EQ(with("rule r: a + 0 ~ 1e-5 -> a", "1e-6"), "x");
  EXPECT_EQ(with("rule r: a + 0 ~ 1e-5 -> a", "1e-4"), "Add(x, 0.0001)");
  EXPECT_EQ(with("rule r: a + $c -> a - -$c where $c > 1", "2"), "Sub(x, -2)");
  EXPECT_EQ(with("rule r: a + $c -> a", "1, 1, 2"), "Add(x, 1)");
}

TEST(Matcher, OptionalNodesAndAlternativesCarryIntoTheReplacement) {
  const char* rule = "rule r: Abs(Mul?(-a, s)) -> Abs(Mul?(a, s))";
  EXPECT_EQ(rewritten(rule, "n = Neg(x)\nr = Abs(n)\noutput r"), "Abs(x)");
  EXPECT_EQ(rewritten(rule, "n = Neg(x)\nm = Mul(y, n)\nr = Abs(m)\noutput r"), "Abs(Mul(x, y))");
  EXPECT_EQ(rewritten("rule r: Cos(-a | a * s) -> Sin(a * (s | 1) + 1.5707963)",
                      "n = Neg(x)\nr = Cos(n)\noutput r"),
            "Sin(Add(Mul(x, 1), 1.5708))");
}

TEST(Matcher, AnAttributeThatIsNotMentionedMustHaveItsDefault) {
  const auto sum = [](const char* rule, const char* keep) {
    return rewritten(
        rule,
        text("n = Neg(x)\nr = Reduce(n) {kind: sum, axes: [1], keep_dims: ", keep, "}\noutput r"));
  };
  const char* plain =
      "rule r: Reduce(-a) {kind: sum, axes: [-1]} -> -Reduce(a) {kind: sum, axes: [-1]}";
  EXPECT_EQ(sum(plain, "false"), "Neg(Reduce(x))");
  EXPECT_EQ(sum(plain, "true"), "Reduce(Neg(x))");
  EXPECT_EQ(sum("rule r: Reduce(-a) {kind: sum, axes: $a, keep_dims: $k}\n"
                "  -> -Reduce(a) {kind: sum, axes: $a, keep_dims: $k}",
                "true"),
            "Neg(Reduce(x))");
}

TEST(Matcher, ConditionsSeeTypesExtentsAndUses) {
  const auto fires = [](const std::string& pattern, const char* more = "") {
    return rewritten(text("rule r: { inner = ", pattern, "\n output -inner } -> a"),
                     text("n = Neg(x)\nr = Neg(n)\noutput r\n", more))
        .starts_with("x");
  };
  EXPECT_TRUE(fires("-(a: float[n, n]); where n % 3 == 0 and rank(a) == 2"));
  EXPECT_TRUE(fires("-(a: T[rows..., 3]); where T == float32, not constant(a)"));
  EXPECT_FALSE(fires("-(a: integer)"));
  EXPECT_FALSE(fires("-(a: [n, n + 1])"));
  EXPECT_TRUE(fires("-a; where uses(inner) == 1"));
  EXPECT_FALSE(fires("-a; where uses(inner) == 1", "output n"));
}

TEST(Matcher, ReplacesSeveralResultsAtOnceUnlessThatClosesACycle) {
  const char* rule = R"(
rule siblings: MatMul(a, (v: [k, m])), MatMul(a, (w: [k, n])) -> {
  both = MatMul(a, Concat(v, w) {axis: 1})
  output Slice(both) {starts: [0, 0], shape: [extent(a, 0), m]}
  output Slice(both) {starts: [0, m], shape: [extent(a, 0), n]}
})";
  EXPECT_EQ(rewritten(rule, "n = Neg(y)\np = MatMul(x, y)\nq = MatMul(x, n)\noutput p\noutput q"),
            "Slice(MatMul(x, Concat(y, Neg(y)))); Slice(MatMul(x, Concat(y, Neg(y))))");
  EXPECT_EQ(rewritten(rule, "p = MatMul(x, y)\nn = Neg(p)\nq = MatMul(x, n)\noutput q"),
            "MatMul(x, Neg(MatMul(x, y)))");
  EXPECT_EQ(rewritten(rule, "p = MatMul(x, y)\nq = MatMul(x, p)\noutput q"),
            "MatMul(x, MatMul(x, y))");
}

TEST(Matcher, TellsTheResultsOfOneNodeApart) {
  EXPECT_EQ(rewritten("rule r: { _, places = Sort(-a) {axis: $k}; output places }\n"
                      "-> { _, places = Sort(a) {axis: $k, descending: true}; output places }",
                      "n = Neg(x)\nv, p = Sort(n) {axis: 0}\noutput v\noutput p"),
            "Sort(Neg(x)); Sort(x)#1");
}

TEST(Matcher, LeavesAReplacementOfAnotherTypeAndSkippedNodesAlone) {
  EXPECT_EQ(rewritten("rule r: (a + b) - b -> a", "s = Add(x, y)\nr = Sub(s, y)\noutput r",
                      "input x: int32[3]\ninput y: int32[2, 3]\n"),
            "Sub(Add(x, y), y)");
  EXPECT_EQ(rewritten("rule r: --a -> a", "n = Neg(x) labels {skip: true}\nr = Neg(n)\noutput r"),
            "Neg(Neg(x))");
}

TEST(Matcher, KeepsSourcesAndPinsNothing) {
  const OwnedGraph graph = test::parse(R"(fwir 2
input x: float32[n, m]
negative = Neg(x) from [first]
flat = Reshape(negative) {shape: [n * m]} from [second]
output flat
)");
  const Rules rules(R"(
rule square: Reshape(-(a: [k, k])) -> a
rule small: Reshape(-(a: [h, w])) -> a where h < 100
rule flat: Reshape(-(a: [h, w])) {shape: [h * w]} -> -Reshape(a) {shape: [w * h]}
)");
  EXPECT_EQ(rules.apply(graph), 1U);
  EXPECT_EQ(formula(graph.output(0)), "Neg(Reshape(x))");
  EXPECT_EQ(graph.output(0).producer()->sources(), (std::vector<std::string>{"first", "second"}));
  EXPECT_TRUE(graph.guards().empty());
}

TEST(Matcher, ACallbackSeesTheVariablesAndMayDecline) {
  const OwnedGraph graph = test::parse(
      "input x: float32[2, 5]\nc = Constant() {value: float32[] (4)}\na = Mul(x, c)\n"
      "d = Constant() {value: float32[] (3)}\nb = Mul(x, d)\noutput a\noutput b");
  const Rules rules("rule r: (v: [_, n]) * $c", [](const Match& match) {
    EXPECT_EQ(match.variables().get_int("n"), 5);
    EXPECT_EQ(match.nodes(), Nodes{*match.result().producer()});
    return match.variables().get_float("c") == 4 ? Values{match["v"] / 0.25} : Values();
  });
  EXPECT_EQ(rules.apply(graph), 1U);
  EXPECT_EQ(formula(graph.output(0)) + formula(graph.output(1)), "Div(x, 0.25)Mul(x, 3)");
}

}  // namespace
}  // namespace fusewright
